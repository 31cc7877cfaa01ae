import numpy as np

print(np.zeros(2, "O,i4").dtype.fields)
