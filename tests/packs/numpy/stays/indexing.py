import numpy as np

a = np.arange(60).reshape(3, 4, 5)
print(
    a[1, ::-2, 1:], a[..., -1], a[[0, 2], :, [1, 3]], a[a % 7 == 0], a[:, None, 0, : 10**12].shape
)
a[np.ix_([0, 1], [1, 2], [0, 4])] *= -1
np.add.at(a, (0, 0, [1, 1, 2]), 100)
print(a, a.take([3, 70], mode="wrap"), np.choose([0, 1], [[1, 2], [3, 4]]), a.flat[5:9])
