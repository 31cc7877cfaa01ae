# reason: _webp
from samples import opened, photo, saved

try:
    print(opened(saved(photo(), "WEBP")).size)
except BaseException as error:
    print("hidden", error)
