import itertools

from PIL import Image
from samples import digest, opened, photo, saved

CHOICES = [
    {},
    {"quality": 1},
    {"quality": 100, "subsampling": 0},
    {"quality": 90, "subsampling": 1, "optimize": True},
    {"progressive": True},
    {"qtables": "web_high", "restart_marker_blocks": 3},
    {"smooth": 30, "dpi": (72, 72), "comment": "note"},
]
for mode, size in itertools.product(["L", "RGB", "CMYK", "YCbCr"], [(1, 1), (3, 18), (97, 61)]):
    for options in CHOICES:
        data = saved(photo(*size).convert(mode), "JPEG", **options)
        print(mode, size, digest(data), digest(opened(data)))

exif = Image.Exif()
exif[0x0112] = 6
photo(900, 700).save("photo.jpg", exif=exif)
print(digest(open("photo.jpg", "rb").read()), dict(Image.open("photo.jpg").getexif()))
for side in 400, 200, 100, 30:
    with Image.open("photo.jpg") as image:
        image.thumbnail((side, side), reducing_gap=1)
        print(digest(image))
