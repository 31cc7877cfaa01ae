"""Renames each file of a folder while it lists the folder."""

import os

for count in (3, 140):
    os.mkdir(str(count))
    for number in range(count):
        open(f"{count}/{number}.txt", "w").close()
    steps = 0
    for entry in os.scandir(str(count)):
        os.rename(entry.path, f"{count}/old_{entry.name}")
        steps += 1
    print(steps, len(os.listdir(str(count))))
