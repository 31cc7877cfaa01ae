import numpy as np

a = np.random.default_rng(1).integers(0, 12, 60)
print(np.unique(a, return_index=True, return_inverse=True, return_counts=True))
print(np.unique(a, return_inverse=True)[1], np.unique(a.reshape(-1, 2) % 3, axis=0))
print(np.intersect1d(a, [1, 2, 50]), np.setdiff1d(a, range(8)), np.isin([3, 99], a))
