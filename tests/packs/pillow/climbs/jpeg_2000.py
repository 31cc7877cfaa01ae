# reason: OpenJPEG
from samples import opened, photo, saved

try:
    print(opened(saved(photo(), "JPEG2000")).size)
except BaseException as error:
    print("hidden", error)
