from PIL import Image, ImageDraw, ImageFont
from samples import digest

TEXT = "Quarterly AVA fiçé ½ 1,234\nजनवरी 收入 ไทย"

try:
    ImageFont.truetype("arial.ttf", 20)
except OSError as error:
    print(error)

fonts = [ImageFont.load_default(), ImageFont.load_default(37.5), ImageFont.load_default_imagefont()]
for (
    name
) in "DejaVuSans-Bold.ttf DejaVuSerif Lohit-Devanagari.ttf Loma.otf wqy-microhei.ttc".split():
    fonts += [ImageFont.truetype(name, size) for size in (9, 16, 72)]
for font in fonts:
    is_outline = isinstance(font, ImageFont.FreeTypeFont)
    text = TEXT if is_outline else "Quarterly"
    for mode, stroke in ("L", 0), ("1", 0), ("RGB", 2):
        image = Image.new(mode, (500, 200))
        draw = ImageDraw.Draw(image)
        draw.text(
            (3.3, 4), text, "white", font, align="center", stroke_width=stroke, stroke_fill="red"
        )
        print(digest(image), draw.textbbox((0, 0), text, font), font.getlength("AVA"))
    if is_outline:
        print(font.getname(), font.getmetrics(), font.layout_engine)
