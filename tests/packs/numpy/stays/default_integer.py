import numpy as np

a = np.arange(5)
print(repr(a), a.dtype, a.itemsize, a.strides, np.iinfo(int).max)
print([np.dtype(code).str for code in "lLpPnNqQ"], np.int_, np.intp, np.long, np.uint)
print(np.array([2**31 - 1, 1]).sum(), np.arange(1, 21).prod(), np.array([3]) ** 39)
print(
    repr(np.ones(3, np.int8).sum()),
    repr(np.ones(3, np.uint16).cumsum()),
    repr(np.array([True]).sum()),
)
print(repr(np.array([2**40, -(2**62)])), repr(np.array([2**63])), repr(np.array([2**64])))
print(np.array([1], np.longlong).dtype.char, np.array([1]).dtype.char, np.array([1]) << 40)
print({np.int32(2**31 - 1), np.uint32(2**32 - 1), np.int64(2**50)} == {2**31 - 1, 2**32 - 1, 2**50})
