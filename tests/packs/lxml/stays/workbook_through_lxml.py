# options: --env OPENPYXL_LXML=True
import openpyxl
from openpyxl.drawing.image import Image as Picture
from PIL import Image

Image.linear_gradient("L").save("slope.png")
book = openpyxl.Workbook()
book.active.append(["é", 2**40, 1.5, "=B1*C1"])
book.active.add_image(Picture("slope.png"), "A3")
book.save("book.xlsx")
print(openpyxl.LXML, list(openpyxl.load_workbook("book.xlsx").active.values))
