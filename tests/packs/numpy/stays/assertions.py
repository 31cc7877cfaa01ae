import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

assert_allclose(np.sqrt([4, 9]), [2, 3])
try:
    assert_array_equal([1, 2, 3], [1, 2, 4])
except AssertionError as error:
    print(error)
