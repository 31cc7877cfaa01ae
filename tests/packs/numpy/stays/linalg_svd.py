import numpy as np

rng = np.random.default_rng(8)
for shape in ((2, 2), (3, 5), (6, 4), (20, 3)):
    print(np.linalg.svd(rng.normal(size=shape), full_matrices=False))
print(rng.multivariate_normal([0, 1, 2], [[2, 0.5, 0.1], [0.5, 1, 0.2], [0.1, 0.2, 3]], 3))
