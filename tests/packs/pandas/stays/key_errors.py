import pandas as pd

# The traceback has the files and lines of pandas' native modules.
pd.DataFrame({"a": [1]})["b"]
