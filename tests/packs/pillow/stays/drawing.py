from PIL import Image, ImageDraw
from samples import digest

image = Image.new("RGB", (200, 150), "ivory")
draw = ImageDraw.Draw(image, "RGBA")
draw.line([(0, 0), (50.5, 90), (190, 20)], "navy", width=7, joint="curve")
draw.ellipse((20, 20, 120, 90), (255, 0, 0, 90), "black", 3)
draw.pieslice((60, 30, 190, 140), 20, 250, "#0a08")
draw.arc((5, 60, 90, 145), -40, 130, "purple", 5)
draw.rounded_rectangle((100, 5, 180, 60), 12, outline="teal", width=2)
draw.regular_polygon((150, 110, 30), 7, 10, "orange")
ImageDraw.floodfill(image, (1, 140), (1, 2, 3))
print(digest(image))
