# reason: a new Python
import os

os.environ["FREETYPE_PROPERTIES"] = "truetype:interpreter-version=35"
from PIL import ImageFont

print(ImageFont.load_default(14).getbbox("Hamburg"))
