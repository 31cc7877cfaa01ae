import numpy as np

a = np.array([[7, 0, 3], [0, 9, 4]])
for result in (
    a.argmax(),
    a.argmin(axis=0),
    np.nonzero(a),
    np.argwhere(a > 3),
    np.flatnonzero(a),
    np.searchsorted([1, 4, 9], [0, 5, 10]),
    np.bincount(a.ravel()),
    np.digitize([0.5, 3], [0, 1, 2]),
    np.unravel_index(4, a.shape),
    np.ravel_multi_index((70000, 70000), (80000, 80000)),
    np.lexsort((a[0], a[1])),
    np.triu_indices(3),
    np.count_nonzero(a, axis=1),
):
    print(repr(result), np.asarray(result).dtype)
