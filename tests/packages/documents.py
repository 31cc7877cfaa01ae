import hashlib
import io
import zipfile

import openpyxl
import pypdf
import xlsxwriter
import yaml
from tabulate import tabulate

settings = yaml.safe_load("name: café\nsizes: [1, 2.5, null]\nday: 2024-02-29")
print(yaml.dump(settings), yaml.__with_libyaml__, hasattr(yaml, "CSafeLoader"))
print(tabulate([["tea", 2.5], ["茶", 40]], ["item", "price"], "github"))

writer = pypdf.PdfWriter()
writer.add_blank_page(200, 100).rotate(90)
writer.add_metadata({"/Title": "Blank"})
writer.write(pdf := io.BytesIO())
reader = pypdf.PdfReader(pdf)
print(len(reader.pages), reader.metadata, hashlib.sha256(pdf.getvalue()).hexdigest())

with xlsxwriter.Workbook("first.xlsx") as first:
    first.add_worksheet("né").write_row(0, 0, ["a < é", 1.5, "=B1*2"])
openpyxl.load_workbook("first.xlsx").save("second.xlsx")
with zipfile.ZipFile("second.xlsx") as second:
    print([(it.filename, it.CRC) for it in second.infolist() if "docProps" not in it.filename])
