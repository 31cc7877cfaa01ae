import numpy as np

print(np.longdouble(1) / 3, np.finfo(np.longdouble).eps)
