# options: --env PANDAS_COPY_ON_WRITE=1
import pandas as pd

print(pd.options.mode.copy_on_write)
