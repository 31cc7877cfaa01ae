import datetime

import openpyxl
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

book = openpyxl.Workbook()
sheet = book.active
sheet.append(["day", "sold"])
for day in range(1, 4):
    sheet.append([datetime.date(2025, 3, day), day * 1.5])
sheet["B5"], sheet["A1"].font = "=SUM(B2:B4)", Font(bold=True)
chart = BarChart()
chart.add_data(Reference(sheet, min_col=2, min_row=2, max_row=4))
book.create_sheet("chart").add_chart(chart, "A1")
book.save("sales.xlsx")
again = openpyxl.load_workbook("sales.xlsx", read_only=True)
print(again.sheetnames, list(again.active.values), again.active["A1"].font.bold)
