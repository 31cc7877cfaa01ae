# %%
import sys

numbers = [3, 1, 2]
print([name for name in ("numpy", "pandas", "matplotlib") if name in sys.modules])

# %% in wasm
import pandas as pd  # noqa: E402

print(pd.Series(numbers).sort_values())
