# reason: scipy
import pandas as pd

print(pd.Series([1, None, 9, 16, 25]).interpolate("quadratic"))
