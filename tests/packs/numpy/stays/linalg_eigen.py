import numpy as np

rng = np.random.default_rng(7)
for size in (2, 3, 5, 8):
    a = rng.normal(size=(size, size))
    print(np.linalg.eigh(a + a.T), np.linalg.eigvalsh(a @ a.T))
    print(np.linalg.eig(a[:2, :2]), np.linalg.eig(a + 1j), np.linalg.eigvals(a))
print(np.linalg.eig([[2, 1], [1, 2]]), np.linalg.eig([[0.9, 0.5], [0.1, 0.5]]))
