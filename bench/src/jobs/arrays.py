import numpy as np

print(np.arange(12).reshape(3, 4).sum(axis=0).min() // 6)
