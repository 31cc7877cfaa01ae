import numpy as np

t = np.linspace(0, np.pi, 50)
print(np.trapezoid(np.sin(t), t), np.gradient(t**2, t)[:4], np.diff(t, 2).round(9).any())
print(np.interp([0.5, 9], t, np.cos(t)), np.convolve([1, 2, 3], [0, 1, 0.5]), np.cumsum(t)[-1])
print(np.correlate([1, 2, 3], [0, 1, 2], "full"), np.unwrap([0, 3, 7]), np.geomspace(1, 1000, 4))
