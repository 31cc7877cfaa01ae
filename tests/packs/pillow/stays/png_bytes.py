from PIL import Image, PngImagePlugin
from samples import digest, opened, photo, saved

for mode in "1 L LA P RGB RGBA I;16".split():
    image = photo().convert("L" if mode == "I;16" else "RGB").convert(mode)
    for options in {}, {"optimize": True}, {"compress_level": 1}, {"compress_type": Image.RLE}:
        data = saved(image, "PNG", **options)
        print(mode, options, digest(data), digest(opened(data)))

notes = PngImagePlugin.PngInfo()
notes.add_text("Title", "é" * 50, zip=True)
data = saved(photo(700, 500), "PNG", pnginfo=notes, dpi=(300, 300))
print(digest(data), opened(data).info)
photo().save("photo.png")
print(digest(open("photo.png", "rb").read()), digest(Image.open("photo.png")))
