import numpy as np

np.set_printoptions(precision=2)
np.seterr(divide="ignore")
# %% by replay
open("/proc/version").close()
print(np.array([1, 2]) / [3, 0])
