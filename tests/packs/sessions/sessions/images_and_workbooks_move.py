import datetime
import io

import openpyxl
import pandas as pd
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from PIL import Image, ImageDraw

image = Image.new("RGB", (4, 3), "navy")
pen = ImageDraw.Draw(image, "RGBA")
pen.line([0, 0, 3, 2], (255, 0, 0, 128))
modes = [image.convert(mode) for mode in "1 L LA P I F CMYK".split()]
modes += [Image.new("1", (2, 1), 1), Image.new("I;16", (1, 1), 999), Image.new("L", (0, 0))]
stored = io.BytesIO()
modes[3].save(stored, "PNG", transparency=0)
unread, loaded = Image.open(io.BytesIO(stored.getvalue())), Image.open(stored)
loaded.load()

book = openpyxl.Workbook()
sheet = book.active
sheet.append([1, "two", datetime.date(2024, 1, 2), "=A1*2"])
cell = sheet["B1"]
cell.font = Font(bold=True)
sheet.merge_cells("A3:B4")
sheet.column_dimensions["B"].width = 30
chart = BarChart()
chart.add_data(Reference(sheet, 1, 1, 1, 1))
sheet.add_chart(chart)
for engine in "xlsxwriter", "openpyxl":
    with pd.ExcelWriter(f"{engine}.xlsx", engine) as writer:
        pd.DataFrame({"a": [1, 2]}).to_excel(writer)
read = openpyxl.load_workbook("openpyxl.xlsx")
print(pd.read_excel("xlsxwriter.xlsx"))
# %% by transfer
open("/proc/version").close()
pen.point([1, 0], (0, 255, 0, 100))
for each in image, *modes, unread, loaded:
    print(each.mode, each.size, list(each.getdata()), each.getpalette(), each.info, each.format)
cell.value = "changed"
sheet["C2"].font = Font(bold=True)
sheet.column_dimensions["F"].width = 3
sheet.append(["last"])
print(sheet["C2"].style_id, cell.style_id, len(book._fonts), [*sheet.column_dimensions])
book.save("book.xlsx")
again = openpyxl.load_workbook("book.xlsx").active
print([*again.values], again["B1"].font.b, again.merged_cells, [*read.active.values], writer.sheets)
