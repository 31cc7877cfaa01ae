import gc

import kiwisolver

left, width = kiwisolver.Variable("left"), kiwisolver.Variable("width")
solver = kiwisolver.Solver()
fits = left + 2 * width == 10
solver.addConstraint(fits)
solver.addConstraint((left >= 4) | "strong")
solver.addEditVariable(width, kiwisolver.strength.weak)
solver.suggestValue(width, 5)
solver.updateVariables()
print(left.name(), left.value(), width.value(), fits.op(), fits.strength(), fits.violated())
print(fits.expression().constant(), fits.expression().value(), (2 * left).coefficient())
try:
    solver.addConstraint(left + 2 * width == 11)
except kiwisolver.UnsatisfiableConstraint as error:
    print(type(error))
solver.reset()

# The collector clears each kind of object in a cycle.
cycle = kiwisolver.Variable("cycle")
cycle.setContext((cycle, 2 * cycle, cycle + 1, cycle == 1))
del cycle
print(gc.collect() > 0)
