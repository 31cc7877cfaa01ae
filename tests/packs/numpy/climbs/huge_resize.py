# reason: 2 GiB
import numpy as np

numbers = np.arange(3)
try:
    numbers.resize(2**44 + 4, refcheck=False)
except MemoryError as error:
    print(error)
