import sympy as sp

x, y = sp.symbols("x y")
print(sp.solve([x**2 + y - 7, x - y - 5], [x, y]))
print(sp.integrate(sp.sin(x) ** 2 * sp.exp(x), x), sp.limit(sp.sin(x) / x, x, 0))
print(sp.Matrix([[2, 1], [1, 3]]).eigenvals(), sp.factorint(2**64 + 1), sp.N(sp.pi, 40))
print(sp.latex(sp.series(sp.cos(x), x, 0, 6)), sp.lambdify(x, x**2 + 1, "math")(3))
