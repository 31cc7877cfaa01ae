import numpy as np

a = np.ma.masked_less(np.array([[4, -1, 6], [-1, 2, 2]]), 0)
print(
    repr(a), a.mean(0), a.sum(), a.count(1), a.filled(0), np.ma.median(a), np.ma.sort(a, axis=None)
)
print(np.ma.log(np.array([-1.0, 2.0])), a / np.array([0, 1, 2]), np.ma.masked_invalid([1, np.nan]))
