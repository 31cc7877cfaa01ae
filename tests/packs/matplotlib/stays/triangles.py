import matplotlib.pyplot as plt
import numpy as np
from matplotlib import tri

# Each square of a grid can be cut in two ways, so these show how qhull settles ties.
x, y = (each.ravel() for each in np.meshgrid(np.arange(9.0), np.arange(7.0)))
grid = tri.Triangulation(x, y)
print(grid.triangles.tolist(), grid.triangles.dtype.char, grid.neighbors.sum())
print(grid.get_trifinder()(x, y))

# The search tree's shape follows from a shuffle, which differs for odd, even and large counts.
random = np.random.default_rng(3)
for count in 5, 6, 7, 8, 50, 23000:
    mesh = tri.Triangulation(*random.random((2, count)))
    print(len(mesh.edges), mesh.get_trifinder()._get_tree_stats())

try:
    tri.Triangulation([0, 1, 2, 3], [0, 1, 2, 3])
except RuntimeError as error:
    print(error)

plt.tricontourf(grid, x * y - x * x)
plt.triplot(grid, color="white")
plt.savefig("triangles.png")
