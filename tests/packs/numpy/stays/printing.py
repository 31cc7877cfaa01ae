import sys

import numpy as np

print(np.arange(2000).reshape(40, 50), repr(np.array([1e-9, 1.5, 1e9])), repr(np.float32(0.1)))
with np.printoptions(precision=2, suppress=True, linewidth=40, threshold=sys.maxsize):
    print(np.linspace(0, 1, 20))
np.set_printoptions(legacy="1.25")
print(repr(np.int64(3)), np.array2string(np.eye(2), separator=", "), f"{np.float64(2.5):08.3f}")
