# reason: pyarrow.__doc__
import sys

import pandas

pyarrow = sys.modules["pyarrow"]

print(pyarrow.__doc__)
