# reason: 64-bit pointers
import numpy as np

print(np.zeros(2, [("pair", object, 2)])["pair"].strides)
