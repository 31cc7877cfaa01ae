from PIL import Image, features

for name in [
    *features.codecs,
    "freetype2",
    "libimagequant",
    "libjpeg_turbo",
    "raqm",
    "xcb",
    "zlib_ng",
]:
    print(name, features.check(name), features.version(name))
print(sorted(dir(Image.core)))
print(sorted(Image.registered_extensions().items()), sorted(Image.SAVE))
