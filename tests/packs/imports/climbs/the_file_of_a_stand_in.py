# reason: pyarrow.__file__
import sys

import pandas

pyarrow = sys.modules["pyarrow"]

print(pyarrow.__file__)
