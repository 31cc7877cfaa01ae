# reason: pyarrow
import pandas as pd

print(pd.Series(["a", None], dtype="string[pyarrow]").str.len())
