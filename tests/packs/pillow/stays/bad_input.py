from PIL import Image, ImageFont
from samples import opened, photo, saved

open("notes.png", "w").write("not a picture")
jpeg = saved(photo(), "JPEG")
png = saved(photo(), "PNG")
for attempt in (
    lambda: Image.open("notes.png"),
    lambda: Image.open("absent.png"),
    lambda: opened(jpeg[:700]).load(),
    lambda: opened(jpeg[:-300]).load(),
    lambda: opened(png[:2000]).load(),
    lambda: opened(png[:60] + bytes(40) + png[100:]).load(),
    lambda: saved(photo().convert("RGBA"), "JPEG"),
    lambda: photo().save("photo.unknown"),
    lambda: photo().getpixel((500, 0)),
    lambda: Image.new("RGB", (-1, 1)),
    lambda: Image.new("RGB", (1, 1), "no colour"),
    lambda: Image.frombytes("RGB", (9, 9), b"short"),
    lambda: ImageFont.load_default().getmask("x", direction="rtl"),
):
    try:
        print(attempt())
    except Exception as error:
        print(repr(error))
