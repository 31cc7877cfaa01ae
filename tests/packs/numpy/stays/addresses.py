import numpy as np

numbers = np.arange(6)
print(numbers[2:].ctypes.data - numbers.ctypes.data, hasattr(numbers, "ctypes"))
print(numbers.ctypes.data == numbers.__array_interface__["data"][0])
print({**numbers[::2].__array_interface__, "data": None})
print(np.dtype(np.longdouble), np.result_type(np.longdouble, 1j), isinstance(1.0, np.longdouble))
