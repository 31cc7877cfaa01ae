import numpy as np

rng = np.random.default_rng(5)
a, b = rng.normal(size=(6, 6)), rng.normal(size=6)
print(np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), np.linalg.slogdet(a))
print(
    np.linalg.cholesky(a @ a.T), np.linalg.cond(a), np.linalg.norm(a, 2), np.linalg.matrix_rank(a)
)
print(np.linalg.solve(a + 1j * a.T, b), np.linalg.inv(rng.random((2, 2, 2))))
