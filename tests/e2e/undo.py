"""Makes every kind of change in each folder of the mount."""

import os


def write(path, text):
    with open(path, "w") as file:
        file.write(text * 500)


os.remove("/m/last")
for group in os.listdir("/m"):
    os.chdir(f"/m/{group}")
    write("changed", f"new in {group}\n")
    write("created", "created\n")
    os.remove("deleted")
    os.rename("moved", "arrived")
    os.remove("to-folder")
    os.mkdir("to-folder")
    write("to-folder/file", "inside\n")
    os.remove("to-file/file")
    os.rmdir("to-file")
    write("to-file", "a file now\n")
    os.remove("link")
    os.symlink("created", "link")
