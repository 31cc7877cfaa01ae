import datetime
import pickle
import sqlite3

import pandas as pd

frame = pd.DataFrame(
    {"n": [1, 2**20], "x": [0.5, None], "s": ["a", "b"], "t": pd.date_range("2024", periods=2)}
)
frame.to_stata("frame.dta", time_stamp=datetime.datetime(2024, 1, 1))
print(pd.read_stata("frame.dta"))
with sqlite3.connect(":memory:") as database:
    frame.to_sql("frame", database)
    print(pd.read_sql("select * from frame", database))
print(frame.to_records(), frame.to_numpy(), frame.to_dict("tight"))

frame["c"] = pd.cut(frame.n, 2)
frame["p"] = frame.t.dt.to_period("M")
frame["z"] = frame.t.dt.tz_localize("Asia/Tokyo")
frame["i"] = frame.n.astype("Int64")
frame.set_index(["s", "n"]).to_pickle("frame.pickle")
print(pd.read_pickle("frame.pickle"))
print(pickle.dumps([frame.t[0], frame.p[0], frame.c[0], pd.offsets.BDay(2), pd.NA, pd.NaT]))
