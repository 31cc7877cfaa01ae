import numpy as np

print(np.linalg.eig(np.random.default_rng(1).random((5, 5))))
