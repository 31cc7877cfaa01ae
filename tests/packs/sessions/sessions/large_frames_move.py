import numpy as np
import pandas as pd

# With a second copy, these would not fit in the default 512M.
frame = pd.DataFrame(np.arange(36_000_000).reshape(-1, 36), copy=False)
words = pd.Series([f"word {number}" for number in range(1_000_000)])
words[5], words[999_999] = np.nan, pd.Timestamp("2024")
frozen = np.asfortranarray(np.ones((300, 300), "M8[s]"))
corner = frozen[::-2, 5]
frozen.flags.writeable = False
column, tail = frame[3], words.values[-3:]
# %% by transfer
open("/proc/version").close()
column.values[:] = 1
tail[0] = "changed"
corner[0] = 0
print(frame.values.sum(), words, words[5] is np.nan, words[6:-1].str.len().sum())
print(frozen.flags, frozen[-1, 4:7])
