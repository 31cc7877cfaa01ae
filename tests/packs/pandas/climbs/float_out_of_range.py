# reason: range needs x86
import pandas as pd

print(pd._libs.lib.has_only_ints_or_nan(pd.Series([2.0**63]).to_numpy()))
