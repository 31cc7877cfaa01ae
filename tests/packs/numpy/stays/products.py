import numpy as np

rng = np.random.default_rng(4)
a, b = rng.random((37, 53)), rng.random((53, 29))
print((a @ b).sum(), np.dot(b.T, a.T)[3, :4], (a[::2, ::-1] @ b)[1, :3], (a @ b[:, 0])[:3])
print((a.astype("f4") @ b.astype("f4")).mean().round(2), ((a + 1j) @ (b - 2j))[0, :2])
print(np.einsum("ij,jk->k", a, b)[:3], np.tensordot(a, b, 1).shape, np.cross([1, 2, 3], [4, 5, 6]))
print(np.linalg.matrix_power([[1, 1], [1, 0]], 80), np.outer([1, 2], [3, 4]), np.vdot(a, a))
