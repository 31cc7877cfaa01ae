import numpy as np

days = np.arange("2024-02-25", "2024-03-05", dtype="datetime64[D]")
print(days, np.is_busday(days), repr(np.busday_count("2024-01-01", "2025-01-01")))
moment = np.datetime64("2262-01-01T12:30:15.123456789")
print(moment.astype(int), moment - np.datetime64("2000"), moment.astype("M8[s]").item())
print(np.diff(days).sum() / np.timedelta64(1, "h"), np.busday_offset("2024-05", 1, "forward"))
print(np.datetime_as_string(days[:2], "m"), np.isnat(np.array(["NaT"], "M8[s]")))
