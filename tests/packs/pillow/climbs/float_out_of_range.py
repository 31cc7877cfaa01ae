# reason: x86
from PIL import Image

print(Image.new("F", (1, 1), 1e20).convert("I").getpixel((0, 0)))
