import numpy as np

rng = np.random.default_rng(6)
x = np.column_stack([np.ones(80), rng.random((80, 3))])
y = x @ [1, 2, -3, 0.5] + rng.normal(0, 0.1, 80)
print(np.linalg.lstsq(x, y), np.linalg.pinv(x) @ y, np.linalg.qr(x[:5]))
print(np.linalg.qr(-np.array([[0.0, 1], [2, 0], [1, 3]])))
