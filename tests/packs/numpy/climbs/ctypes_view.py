import numpy as np

print(np.arange(3).ctypes.shape[0])
