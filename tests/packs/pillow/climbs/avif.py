# reason: _avif
from samples import opened, photo, saved

try:
    print(opened(saved(photo(), "AVIF", max_threads=1)).size)
except BaseException as error:
    print("hidden", error)
