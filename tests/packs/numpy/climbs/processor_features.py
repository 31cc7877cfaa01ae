# options: --env NPY_DISABLE_CPU_FEATURES=
import numpy as np

print(np.argsort(np.arange(100) % 3))
