# reason: a new Python
import os

os.environ["NPY_PROMOTION_STATE"] = "weak"
import numpy

print(numpy.arange(3))
