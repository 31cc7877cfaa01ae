# reason: libtiff
from samples import opened, photo, saved

try:
    print(opened(saved(photo(), "TIFF", compression="tiff_lzw")).size)
except BaseException as error:
    print("hidden", error)
