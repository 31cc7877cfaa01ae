from PIL import ImageSequence
from samples import digest, opened, photo, saved

for kind in "BMP DDS GIF ICO IM PCX PPM QOI SGI TGA TIFF".split():
    data = saved(photo(), kind)
    print(kind, digest(data), digest(opened(data)))

first, *others = [photo().rotate(angle) for angle in (0, 30, 60)]
for kind in "GIF", "PNG":
    data = saved(first, kind, save_all=True, append_images=others, duration=50, loop=0)
    print(digest(data), [digest(frame) for frame in ImageSequence.Iterator(opened(data))])
print(digest(saved(photo(), "PDF", creationDate=None, modDate=None)))
