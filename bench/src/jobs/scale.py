"""Reads so many MiB, writes so many MiB, or makes and reads so many files."""

import os
import sys

dimension, size = sys.argv[1], int(sys.argv[2])
if dimension == "input":
    print(sum(len(line) for line in sys.stdin.buffer) >> 20)
elif dimension == "output":
    for _ in range(size * 256):
        sys.stdout.write(("x" * 63 + "\n") * 64)
else:
    os.mkdir("many")
    for number in range(size):
        with open(f"many/{number}", "w") as file:
            file.write("x")
    total = 0
    for name in os.listdir("many"):
        with open(f"many/{name}") as file:
            total += len(file.read())
        os.remove(f"many/{name}")
    os.rmdir("many")
    print(total)
