# reason: pyarrow
import pandas as pd

print(pd.Series([1, None]).convert_dtypes(dtype_backend="pyarrow"))
