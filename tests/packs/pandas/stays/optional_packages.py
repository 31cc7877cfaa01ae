import sys

import pandas as pd

print(pd.compat.HAS_PYARROW, "pyarrow" in sys.modules, "scipy" in sys.modules)
print(pd.StringDtype().storage, pd.StringDtype(na_value=float("nan")).storage)
print(pd.Series(["a", None], dtype="string").str.upper(), pd.array([1, None]))
print(pd.Series([1, None, 4]).interpolate(), pd.DataFrame({"a": [1, 3, 2]}).corr("spearman"))
pd.testing.assert_frame_equal(pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [1]}))
try:
    pd.eval("1 + 1", engine="numexpr")
except ImportError as error:
    print(error)
