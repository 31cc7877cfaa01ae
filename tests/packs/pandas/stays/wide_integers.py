import sys

import numpy as np
import pandas as pd

BIG = 2**40 + 1
series = pd.Series([3, 1, 2, 1], index=list("abcd"))
groups = series.groupby([0, 0, 1, 1])
for attempt in (
    lambda: series.argsort().dtype,
    lambda: series.index.get_indexer(["b", "z"]),
    lambda: pd.factorize(series)[0].dtype,
    lambda: series.head(BIG).tolist(),
    lambda: series.iloc[:BIG:2].tolist(),
    lambda: series.to_frame().iloc[:, :BIG].shape,
    lambda: series.take([2**32]),
    lambda: series.shift(BIG).tolist(),
    lambda: series.nlargest(BIG).tolist(),
    lambda: series.rolling(BIG, min_periods=1).sum().tolist(),
    lambda: groups.sum(min_count=2**32).tolist(),
    lambda: groups.sum(min_count=2**63).tolist(),
    lambda: groups.sum(min_count=1.5).tolist(),
    lambda: groups.ffill(limit=BIG).tolist(),
    lambda: groups.nth(BIG).tolist(),
    lambda: pd.Series([1, None, None]).ffill(limit=BIG).tolist(),
    lambda: pd.Series([BIG, -BIG, sys.maxsize]).cumsum().tolist(),
    lambda: pd.Series([2**63, 1]).dtype,
    lambda: pd.Index([2**32, 0]).get_loc(2**32),
    lambda: pd.Series([1, 2], dtype="Int8").sum().dtype,
    lambda: pd.to_numeric(["4294967296", "18446744073709551615"]),
    lambda: pd.cut([BIG, 1], [0, 2**32, 2**41]).codes,
    lambda: pd.Period("2020-01-01", "s") + BIG // 100,
    lambda: pd.Timedelta(BIG, "us") // 7,
    lambda: pd.Timestamp(BIG, unit="ms") + pd.offsets.Nano(BIG),
):
    try:
        print(repr(attempt()))
    except Exception as error:
        print(type(error).__name__, error)

# Sums of ranks and products of counts pass 2**32 here.
long = pd.DataFrame({"a": np.arange(100_000) // 50_000, "b": np.arange(100_000.0) ** 2})
print(long.rank().sum().tolist(), long.groupby("a").rank().sum().tolist())
print(long.corr("spearman"), long.b.expanding().kurt().iloc[-1], long.groupby("a").skew())
levels = pd.MultiIndex.from_arrays([np.arange(70_000)] * 3)
print(levels.get_loc((69_999,) * 3), levels.is_unique, levels[::-1].argsort()[:2])
