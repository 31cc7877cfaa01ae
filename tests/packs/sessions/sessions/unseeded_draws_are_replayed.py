import os

import numpy as np

before = os.urandom(4)
windows = np.lib.stride_tricks.sliding_window_view(np.random.rand(4), 2)
drawn = np.random.default_rng().integers(2**62, size=2)
waiting = (it for it in drawn)
# A plain value is carried over as it was, and the arrays are made again.
truth = windows.tolist(), drawn.tolist()
# %% by replay
open("/proc/version").close()
print((windows.tolist(), drawn.tolist()) == truth, next(waiting) == drawn[0])
