import os
import tempfile

with tempfile.TemporaryFile(buffering=0) as file:
    file.write(b"x")
    descriptor, seen = file.fileno(), 0
    for _ in range(10_000):
        os.lseek(descriptor, 0, os.SEEK_SET)
        seen += len(os.read(descriptor, 1)) + os.fstat(descriptor).st_size
print(seen)
# Prints 20000
