# reason: 64-bit pointers
import numpy as np

print(np.lib.stride_tricks.sliding_window_view(np.array(["a", "b", "c"], object), 2))
