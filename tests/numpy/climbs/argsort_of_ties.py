import numpy as np

print(np.argsort(np.arange(100) % 3))
