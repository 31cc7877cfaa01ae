import numpy as np

rng = np.random.default_rng(12)
points = rng.random((200_000, 2))
print(((points**2).sum(1) < 1).sum())
paths = 100 * np.exp(np.cumsum(rng.normal(0, 0.01, (500, 250)), axis=1))
print(np.maximum(paths[:, -1] - 100, 0).mean(), (np.maximum.accumulate(paths, 1) - paths).max())
