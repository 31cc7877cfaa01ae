# reason: FreeType
import io

from PIL import ImageFont

try:
    ImageFont.truetype(io.BytesIO(b"STARTFONT 2.1\n" * 20))
except OSError as error:
    print(error)
