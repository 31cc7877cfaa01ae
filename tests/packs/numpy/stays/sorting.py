import numpy as np

rng = np.random.default_rng(2)
scores = rng.random(40)
print(scores.argsort()[::-1][:10], np.sort(scores)[:5])
counts = rng.integers(0, 5, (3, 20))
print(np.argsort(counts, kind="stable"), np.sort(counts, axis=0))
print(np.argsort(["pear", "fig", "apple", "fig"]), np.sort([3.0, np.nan, -np.inf, 1]))
