# reason: 64-bit pointers
import numpy as np

print(np.zeros(2, [("name", object)])["name"].flags.c_contiguous)
