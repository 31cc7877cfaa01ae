import numpy as np

print(np.broadcast_to(1, (2**20, 2**20)).size)
