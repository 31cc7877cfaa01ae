import io

import pandas as pd

frame = pd.DataFrame(
    {
        "n": [2**63 - 1, -(2**40)],
        "x": [1e-20, 123456.789012345678],
        "s": ["é/🙂", None],
        "t": pd.to_datetime(["2024-02-29 01:02:03.456", None]),
        "d": pd.to_timedelta(["40 days 1s", "-1ns"]),
    }
)
for orient in "columns", "records", "split", "table", "values":
    print(frame.to_json(orient=orient), frame.to_json(orient=orient, date_format="iso", indent=1))
print(pd.read_json(io.StringIO(frame.to_json())).to_dict())
print(pd.read_json(io.StringIO('{"a":1e300}\n{"a":18446744073709551615}'), lines=True))
print(pd.json_normalize([{"a": {"b": 1}, "c": [{"d": 2}]}], "c", [["a", "b"]]))
