import random

import numpy

random._urandom = lambda size: bytes(range(1, size + 1))
print(numpy.random.randint(1000, size=4))
