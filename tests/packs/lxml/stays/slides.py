from PIL import Image
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

Image.linear_gradient("L").save("slope.png")
deck = Presentation()
slide = deck.slides.add_slide(deck.slide_layouts[5])
slide.shapes.title.text = "Sales"
slide.shapes.add_picture("slope.png", 0, 0)
sales = CategoryChartData()
sales.categories = ["north", "south"]
sales.add_series("2024", (3, 4.5))
slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, Inches(4), Inches(3), sales)
deck.save("sales.pptx")
print([(it.name, it.width) for it in Presentation("sales.pptx").slides[0].shapes])
