# reason: 64 bits
import pandas as pd

print(len(pd.RangeIndex(2**40)))
