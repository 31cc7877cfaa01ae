# reason: unusual JPEG
from samples import digest, opened, photo, saved

scans = saved(photo(), "JPEG", progressive=True).split(b"\xff\xda")
print(digest(opened(b"\xff\xda".join(scans[:2]) + b"\xff\xd9")))
