import pandas as pd

pd.read_csv.calls = 3
pd.DataFrame.head.__doc__ = "mine"
# %% by replay
open("/proc/version").close()
print(pd.read_csv.calls, pd.DataFrame.head.__doc__)
