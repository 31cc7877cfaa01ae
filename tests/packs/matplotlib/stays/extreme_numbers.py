import matplotlib.pyplot as plt
import numpy as np

# Agg turns floats into integers, and these fit none.
figure, axes = plt.subplots(2, 3)
axes[0, 0].plot([0, 1, np.nan, 2, np.inf, 3], [0, 1e300, 1, -1e300, 1, 1], "o-")
axes[0, 1].fill([0, 1e12, 0.5], [0, 0.5, 1e12])
axes[0, 2].scatter([0.5, 1e15, -1e15], [0.5, 0.5, 0.5], s=[50, 60, 70])
axes[1, 0].imshow([[0, 1], [2, 3]], extent=(-1e9, 1e9, -1e9, 1e9))
axes[1, 1].bar([0.5], [1e14])
axes[1, 2].pcolormesh([0, 0.5, 1e11], [-1e11, 0.5, 1], [[1, 2], [3, 4]])
for each in axes.flat:
    each.set(xlim=(0, 1), ylim=(0, 1))
figure.savefig("extreme.png")

for options in {"figsize": (90000, 1)}, {"figsize": (1, 1), "dpi": -1}:
    try:
        plt.figure(**options).canvas.draw()
    except ValueError as error:
        print(error)
    plt.close()
