import inspect
import sys

import pandas as pd

pyarrow = sys.modules["pyarrow"]

print(isinstance(pd.Series([1]), pyarrow.Table), issubclass(int, pyarrow.Array))
print(pyarrow.__version__, pyarrow.Table.__name__, inspect.stack()[0].function)
