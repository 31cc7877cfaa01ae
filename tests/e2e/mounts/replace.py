"""Opens a file and follows a link while another process keeps renaming new ones over them."""

import os

ROUNDS = 60

with open("state", "w") as first:
    first.write("whole")
os.symlink("state", "link")
child = os.fork()
if child == 0:
    for _ in range(ROUNDS):
        with open("new", "w") as new:
            new.write("whole")
        os.replace("new", "state")
        os.symlink("state", "new")
        os.replace("new", "link")
    os._exit(0)
seen = set()
while os.waitpid(child, os.WNOHANG) == (0, 0):
    for name in ("state", "link"):
        try:
            os.stat(name)
            with open(name) as file:
                seen.add(file.read())
        except OSError as error:
            seen.add(str(error))
print(seen)
