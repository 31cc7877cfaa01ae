import sys

print("numpy" in sys.modules)
np = __import__("numpy")
print(np.__version__, np.__file__, "numpy.random" in sys.modules, "random" in vars(np))
names = {}
exec("from numpy import *; from numpy.fft import fft as transform", names)
print(sorted(names), names["transform"] is np.fft.fft, "numpy.random" in sys.modules)
