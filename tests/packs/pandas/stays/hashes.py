import pandas as pd

moment = pd.Timestamp("2024-02-29 01:02:03.000000004")
scalars = [moment, moment.floor("s"), pd.Timedelta(2**40 + 1), pd.NaT, pd.NA]
scalars += [pd.Period("2024Q1"), pd.Interval(0, 2**40)]
print([hash(it) for it in scalars])
print(set(pd.date_range(moment, periods=6)))

frame = pd.DataFrame({"n": [1, -(2**40)], "x": [0.5, None], "s": ["é", None], "t": moment})
frame["c"] = pd.Categorical(["a", "b"])
print(pd.util.hash_pandas_object(frame))
print(pd.util.hash_pandas_object(pd.MultiIndex.from_frame(frame)))
print(pd.unique(pd.Series([(1, 2.0), (1.0, 2), 2**61, 1, True, float("nan"), float("nan")])))
