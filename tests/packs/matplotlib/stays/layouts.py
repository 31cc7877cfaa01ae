import datetime

import matplotlib.pyplot as plt
import numpy as np

figure = plt.figure(figsize=(9, 7), layout="constrained")
angles = np.linspace(0, 2 * np.pi, 50)
figure.add_subplot(221, projection="polar").plot(angles, angles)
x, y = np.meshgrid(np.linspace(-2, 2, 15), np.linspace(-2, 2, 15))
figure.add_subplot(222, projection="3d").plot_surface(x, y, x * y, cmap="viridis")
days = [datetime.date(2024, 1, 1) + datetime.timedelta(9 * day) for day in range(12)]
figure.add_subplot(223).step(days, range(12))
figure.add_subplot(224).quiver(x, y, -y, x)
figure.savefig("layouts.png")
print([axes.get_position().bounds for axes in figure.axes])
