# reason: pyarrow.Table.__module__
import sys

import pandas

pyarrow = sys.modules["pyarrow"]

print(pyarrow.Table.__module__)
