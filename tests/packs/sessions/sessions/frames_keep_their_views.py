import io
import warnings

import numpy as np
import pandas as pd

text = """city,day,rain,wind,note
Oslo,2024-01-01,1.5,3,
Rome,2024-01-02,,5,dry
Oslo,2024-02-03,4,1,wet
"""
frame = pd.read_csv(io.StringIO(text), parse_dates=["day"])
numbers = np.arange(12.0).reshape(4, 3)
shared = pd.DataFrame(numbers, columns=list("abc"))
rain, notes, top, turned = frame["rain"], frame["note"], shared.iloc[:2], shared.T
wet = frame[frame.rain > 1]
note_array = frame["note"].to_numpy()
groups = frame.groupby("city")
rolling, locator = shared.rolling(2), shared.loc
monthly = frame.set_index("day").resample("MS")
frame.attrs["source"] = ["a test"]
frame.merge(groups.wind.sum().reset_index(), on="city").pivot_table("rain", "city", "note")
print(frame.describe(), groups.rain.mean(), frame.note.str.upper(), frame.day.dt.month)
print(frame.to_csv(), frame.to_json(), frame.query("wind > 1"), frame.to_markdown())
frame.head()
# %% by transfer
open("/proc/version").close()
print(frame["rain"] is rain, groups.obj is frame, wet._is_copy() is frame, frame.attrs)
print(frame.note[0] is np.nan, note_array[0] is np.nan, frame.rain.dtype is np.dtype(float))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    wet["new"] = 1
    rain[1] = 9
    frame["wind"][0] = 7
    top.iloc[0, 0] = -1
print([it.category.__name__ for it in caught])
numbers[3] = 100
note_array[1] = "changed"
locator[1, "b"] = 55
print(frame, notes, wet, shared, top, turned, numbers, sep="\n")
print(groups.rain.sum(), rolling.sum(), monthly.wind.sum(), _, sep="\n")  # noqa: F821
print(frame._mgr, np.shares_memory(turned.values, numbers), shared.index is turned.columns)
