import numpy as np

x = np.linspace(0.1, 0.9, 5)
for name in (
    "sin cos tan arcsin arctanh sinh tanh exp expm1 log log2 log10 log1p sqrt cbrt sinc i0".split()
):
    print(name, getattr(np, name)(x), getattr(np, name)(x.astype(np.float32)).round(3))
print(np.hypot(x, 2), np.arctan2(x, -1), x**2.5, np.divmod(-7, [2, 3]), np.gcd(2**40, 6**20))
print(
    np.exp(1j * x), np.sqrt(-x + 0j), np.abs(x + 2j), (x + 1j) ** 1.5, np.log(x - 1j), np.angle(1j)
)
