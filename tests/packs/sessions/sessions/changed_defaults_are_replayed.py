import pandas as pd

pd.DataFrame.head.__defaults__ = (2,)
# %% by replay
open("/proc/version").close()
print(pd.DataFrame({"a": range(9)}).head())
