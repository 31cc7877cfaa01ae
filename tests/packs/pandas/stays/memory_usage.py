import datetime

import numpy as np
import pandas as pd

frame = pd.DataFrame(
    {
        "words": ["", "plain", "café", "日本語", "🙂" * 3, None],
        "numbers": [0, True, -(2**30), 2**70, 1.5, 2j],
        "others": [b"ab", (1, 2), [1, 2, 3], range(3), datetime.date(2024, 1, 1), pd.NA],
        "count": range(6),
    }
)
frame["kind"] = pd.Categorical(list("aabbcc"))
frame["text"] = frame.words.astype("string")
frame.info()
frame.info(memory_usage="deep")
frame.words.info()
for column in "words", "numbers", "others":
    print([frame[column][at : at + 1].memory_usage(index=False, deep=True) for at in range(6)])

for keys in "words", "count", ["kind", "count"]:
    indexed = frame.set_index(keys)
    print(indexed.index.nbytes, indexed.index.is_unique, indexed.index[1] in indexed.index)
    print(indexed.memory_usage().tolist(), indexed.memory_usage(deep=True).tolist())

moment = pd.Timestamp("2024-01-01", tz="UTC")
scalars = [moment, moment.to_pydatetime(), moment.time(), datetime.timedelta(1), pd.NaT]
for scalar in *scalars, np.float64(1), np.int64(1):
    print(pd.Series([scalar, None], dtype=object).memory_usage(deep=True))
