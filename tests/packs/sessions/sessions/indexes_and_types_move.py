import datetime
import decimal
import zoneinfo

import dateutil.tz
import numpy as np
import pandas as pd


class Sales(pd.DataFrame):
    _metadata = ["unit"]  # noqa: RUF012

    @property
    def _constructor(self):
        return Sales


hours = pd.date_range("2024-03-30", periods=4, freq="12h", tz="Europe/Oslo", name="at")
frame = pd.DataFrame(
    {
        "size": pd.Categorical(list("smls"), list("sml"), ordered=True),
        "count": pd.array([1, None, 3, 4], "Int16"),
        "flag": pd.array([True, None, False, True]),
        "word": pd.array(["a", None, "é", "d"], "string"),
        "span": pd.to_timedelta([1, 2, None, 4], unit="h").as_unit("s"),
        "month": pd.period_range("2024-01", periods=4, freq="M"),
        "bin": pd.cut([1, 2, 3, 4], 2),
        "range": pd.interval_range(0, 4),
        "sparse": pd.arrays.SparseArray([0, 0, 2, 0]),
        "mixed": [decimal.Decimal("1.5"), [1], pd.NaT, pd.Timestamp("2020", tz="UTC")],
        "there": hours.tz_convert(zoneinfo.ZoneInfo("Asia/Tokyo")),
    },
    index=hours,
)
nested = frame.set_index(["size", "bin"], append=True)
by_range, by_size = frame.set_index("range"), frame.set_index("size")
sizes, codes = frame["size"].array, frame["size"].array.codes
sales = Sales({"n": range(3)})
sales.unit = "kg"
winter = datetime.datetime(2024, 1, 1, tzinfo=dateutil.tz.gettz("Europe/Paris"))
offset = pd.offsets.CustomBusinessDay(holidays=["2024-04-01"])
row = next(frame.itertuples())
empty = pd.DataFrame(columns=["a"])
print(nested.loc[hours[0]], by_range.loc[1.5], by_size.loc["s"], frame.loc["2024-03-31"])
# %% by transfer
open("/proc/version").close()
sizes[0] = "l"
print(frame.to_string(), frame.dtypes, frame.index, codes, nested.index, sep="\n")
print(nested.loc[hours[1]].T, by_range.loc[2.5], by_size.loc["m"].to_dict(), sep="\n")
print(frame.shift(1, freq="infer").index, frame.index.tz is hours.tz, hours[0] + offset)
print(frame.groupby("size", observed=False)["count"].sum(), row)
print(type(sales[sales.n > 0]).__name__, sales.head().unit, empty, np.asarray(sales.index))
print(datetime.datetime(2024, 7, 1, tzinfo=dateutil.tz.gettz("Europe/Paris")) - winter)
