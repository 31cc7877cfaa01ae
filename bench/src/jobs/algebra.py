import sympy

x = sympy.Symbol("x")
print(sympy.diff(x**2, x).subs(x, 1))
