from fractions import Fraction

import numpy as np

a = np.array([[Fraction(1, 2), 2**70], [3, Fraction(2, 3)]])
print(a @ a, a.sum(0), a.T.copy(), np.sort(a.ravel()), np.concatenate([a, a])[::3])
print(np.vectorize(lambda x: x * 2)([1, 2]), np.frompyfunc(divmod, 2, 2)([7, 9], 4))
print(np.apply_along_axis(sorted, 1, [[3, 1], [2, 0]]), np.fromiter(range(4), int))
