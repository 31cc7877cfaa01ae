import io

import pandas as pd

frame = pd.DataFrame({"city": ["Zürich", "Oslo"], "people": [2**33, 7], "share": [0.25, None]})
print(pd.read_html(io.StringIO(frame.to_html(index=False)))[0])
print(frame.to_xml(), pd.read_xml(io.StringIO(frame.to_xml(index=False))).dtypes)
for engine in "openpyxl", "xlsxwriter":
    frame.to_excel(f"{engine}.xlsx", engine=engine)
    print(pd.read_excel(f"{engine}.xlsx", index_col=0))
