# options: --memory 400M
import numpy as np
import pandas as pd

# Linux takes back the memory of those that go. In wasm they leave holes that no whole frame fits.
parts = [pd.DataFrame(np.full((250_000, 2), number)) for number in range(64)]
del parts[::4], parts[::3], parts[::2]
# %% by transfer
whole = pd.DataFrame(np.ones((12_000_000, 2), int), copy=False)
print(whole.shape, whole.values.sum(), [part.iloc[-1, -1] for part in parts])
