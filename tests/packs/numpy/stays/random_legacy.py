import numpy as np

np.random.seed(42)
for draw in (
    np.random.rand(3),
    np.random.randn(3),
    np.random.randint(0, 100, 5),
    np.random.randint(2**40),
    np.random.choice(10, 4, replace=False),
    np.random.choice(3, 5, p=[0.1, 0.2, 0.7]),
    np.random.permutation(8),
    np.random.binomial(2**35, 0.3, 2),
    np.random.poisson(1e10, 2),
    np.random.multinomial(20, [0.5, 0.3, 0.2]),
    np.random.geometric(0.1, 3),
    np.random.zipf(1.1, 6),
    np.random.hypergeometric(10, 20, 5, 3),
    np.random.RandomState([1, 2]).tomaxint(2),
    np.random.bytes(5),
    np.random.get_state()[1][:3],
):
    print(repr(draw))
