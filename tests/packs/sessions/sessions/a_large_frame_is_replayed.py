# options: --memory 400M
import numpy as np
import pandas as pd

waiting = (it for it in [1])
frame = pd.DataFrame(np.arange(30_000_000).reshape(-1, 8), copy=False)
# %% by replay
open("/proc/version").close()
print(next(waiting), frame.values.sum())
