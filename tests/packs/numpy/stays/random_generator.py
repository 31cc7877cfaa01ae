import numpy as np

rng = np.random.default_rng(2024)
deck = list(range(10))
rng.shuffle(deck)
print(deck, rng.integers(-(2**63), 2**63, 3), rng.integers(5, size=4, dtype="u1"))
print(repr(rng.choice(10**12, 3, replace=False)), rng.choice(50, 5, replace=False))
print(rng.permuted(np.arange(6).reshape(2, 3), axis=1), rng.multivariate_hypergeometric([5, 9], 6))
print(rng.random(2, dtype="f4"), rng.dirichlet([1, 2, 3]), rng.multinomial([5, 9], [0.4, 0.6]))
