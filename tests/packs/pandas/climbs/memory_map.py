# reason: mmap
import pandas as pd

pd.DataFrame({"a": [1]}).to_csv("frame.csv")
print(pd.read_csv("frame.csv", memory_map=True))
