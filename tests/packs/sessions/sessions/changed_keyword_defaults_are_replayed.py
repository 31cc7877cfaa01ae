import io

import pandas as pd

pd.read_csv.__kwdefaults__["sep"] = ";"
# %% by replay
open("/proc/version").close()
print(pd.read_csv(io.StringIO("a;b\n1;2\n")))
