import zoneinfo

import pandas as pd

for zone in "Europe/Berlin", "dateutil/America/New_York", zoneinfo.ZoneInfo("Australia/Sydney"):
    days = pd.date_range("2037-03-07", periods=4, freq="190D", tz=zone)
    print(days.strftime("%F %T %z %Z").tolist(), days.tz_convert("UTC").hour.tolist())
print(pd.Timestamp("2024-01-01", tz="tzlocal()").utcoffset(), pd.Timestamp.fromtimestamp(2**33))
print(pd.Timestamp.min, pd.Timestamp.max, pd.Timedelta.max, pd.Timestamp("0001-01-01").isoformat())

for period in pd.Period("2024-02-29 13:04:05.123456"), pd.Period("0999-12-31"):
    print(period.strftime("%Y|%y|%C|%G-%V|%a %b %e|%I %p|%-d|%q %F|%l %u|%c|%s|%z|%Q|é %%"))
print(pd.period_range("2023-11", periods=3, freq="M").strftime("%B %Y").tolist())
print(pd.to_datetime(["29 Feb 2024 1:02 PM", "1 Mar 2024 11:00 AM"], format="%d %b %Y %I:%M %p"))
print(pd.to_datetime([1.5, None, 2**33], unit="s"), pd.to_timedelta([1e9, None], unit="s"))

series = pd.Series(range(400), pd.date_range("2023-12-25", periods=400, freq="7h"))
print(series.resample("ME").agg(["sum", "median"]), series.resample("W").ohlc().tail(2))
print(series.rolling("2D").quantile(0.3).tail(2), series.ewm(span=9).std().tail(2))
print(series.index.isocalendar().tail(1), series.index.month_name().unique())
print(pd.bdate_range("2024-12-23", periods=4, freq="C", holidays=["2024-12-25"]))
