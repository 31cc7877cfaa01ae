# reason: pyarrow
import pandas as pd

try:
    pd.DataFrame({"a": [1, 2]}).to_parquet("/tmp/frame.parquet")
    print(pd.read_parquet("/tmp/frame.parquet"))
except BaseException as error:
    print("hidden", error)
