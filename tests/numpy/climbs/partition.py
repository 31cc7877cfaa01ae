import numpy as np

print(np.partition(np.random.default_rng(1).permutation(100), 10))
