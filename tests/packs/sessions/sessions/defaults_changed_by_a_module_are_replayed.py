import importlib
import sys

import pandas as pd

with open("/tmp/settings.py", "w") as file:
    file.write("import pandas\npandas.DataFrame.head.__defaults__ = (2,)\n")
sys.path.append("/tmp")
importlib.import_module("settings")
# %% by replay
open("/proc/version").close()
print(pd.DataFrame({"a": range(9)}).head())
