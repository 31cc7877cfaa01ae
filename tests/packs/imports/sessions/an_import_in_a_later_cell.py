# %%
import sys

print("pandas" in sys.modules)
# %%
import pandas

frame = pandas.DataFrame({"a": [1, 2]})
# %% in wasm
print(frame.plot().lines[0].get_ydata())
