import numpy as np

x = np.linspace(-1, 1, 30)
y = np.cos(3 * x) + x
print(np.polyfit(x, y, 4), np.roots([1, -6, 11, -6]), np.poly1d([1, 2, 3]).deriv())
p = np.polynomial.Polynomial([1, -3, 2])
print(p**2, p.roots(), p.integ()(2), np.polynomial.Chebyshev.fit(x, y, 3).coef)
print(np.polynomial.legendre.leggauss(4))
