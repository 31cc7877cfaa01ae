# reason: pyarrow
import pandas as pd

pd.options.future.infer_string = True
print(type(pd.Series(["a"]).array))
