# reason: damaged
from samples import digest, opened, photo, saved

data = saved(photo(), "JPEG")
print(digest(opened(data[:1000] + b"\xff\xd9" + data[1002:])))
