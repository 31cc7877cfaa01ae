# reason: getsizeof
import pandas as pd

print(pd.Series([{"a": 1}]).memory_usage(deep=True))
