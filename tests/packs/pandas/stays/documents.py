import io

import pandas as pd

frame = pd.DataFrame(
    {"n": [1, 2**40], "x": [0.1, None], "s": ["<é>", "b"], "t": pd.date_range("2024", periods=2)}
)
for engine in None, "openpyxl":
    frame.to_excel(f"{engine}.xlsx", engine=engine)
    print(pd.read_excel(f"{engine}.xlsx", index_col=0))
print(pd.read_html(io.StringIO(frame.to_html()))[0])
print(frame.to_xml(), pd.read_xml(io.StringIO(frame.to_xml())))
print(frame.style.set_uuid("a").background_gradient().format(precision=1).to_html())

for suffix in "bz2", "gz", "tar", "xz", "zip":
    frame.to_json(f"/tmp/frame.json.{suffix}")
    frame.to_csv(f"/tmp/frame.csv.{suffix}")
    print(
        pd.read_json(f"/tmp/frame.json.{suffix}").shape,
        pd.read_csv(f"/tmp/frame.csv.{suffix}").n[1],
    )
