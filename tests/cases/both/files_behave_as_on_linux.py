# {"options": "--file scores.csv", "files": [
#  {"path": "left_open.txt", "change": "created", "size": 9},
#  {"path": "scores.csv", "change": "deleted", "size": 0}]}
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path


def fails(message, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert str(error).startswith(message), error
    else:
        raise AssertionError(f"{call} did not fail")


Path("a/b").mkdir(parents=True)
big = bytes(range(256)) * 2000
Path("a/b/big").write_bytes(big)
assert Path("/workspace/a/./b/../b/big").read_bytes() == big
with open("a/b/big", "r+b") as file:
    file.seek(-2, os.SEEK_END)
    file.write(b"tail")
    file.truncate(len(big) + 10)
with open("a/b/big", "ab") as file:
    assert file.tell() == len(big) + 10

assert (os.stat("a").st_mode, os.stat("a/b/big").st_mode) == (0o40755, 0o100644)
os.chmod("a/b/big", 0o400)
os.utime("a/b/big", (1, 2))
shutil.copy2("a/b/big", "copy")
assert (os.stat("copy").st_mode, os.stat("copy").st_mtime) == (0o100400, 2)
assert os.access("copy", os.R_OK) and not os.access("copy", os.W_OK)

os.symlink("a/b", "link")
os.symlink("loop", "loop")
os.link("copy", "twin")
assert os.path.realpath("link/..") == "/workspace/a" and os.stat("copy").st_nlink == 2
fails("[Errno 2] No such file or directory: 'none'", open, "none")
fails("[Errno 2]", open, "/no/such/folder")
fails("[Errno 13] Permission denied", open, "copy", "w")
fails("[Errno 13]", open, "/new", "w")
fails("[Errno 13]", open, os.__file__, "a")
fails("[Errno 17]", open, "link", "x")
fails("[Errno 18]", os.rename, "copy", "/tmp/copy")
fails("[Errno 20]", open, "copy/")
fails("[Errno 21]", open, "a", "w")
fails("[Errno 39]", os.rmdir, "a")
fails("[Errno 40]", open, "loop")

for number in range(300):
    Path(f"a/{number:0100}").touch()
assert len(os.listdir("a")) == 301
os.chdir("a")
assert Path("b/big").exists()
os.chdir("..")
shutil.rmtree("a")

with tempfile.TemporaryFile() as file, tempfile.TemporaryDirectory() as folder:
    file.write(b"kept")
    file.seek(0)
    assert file.read() == b"kept" and os.stat(folder).st_mode == 0o40700

database = sqlite3.connect("test.db")
with database:
    database.execute("create table t as select 1 + 1")
database.close()
assert sqlite3.connect("test.db").execute("select * from t").fetchall() == [(2,)]

for name in ("copy", "twin", "link", "loop", "test.db", "scores.csv"):
    os.remove(name)
left_open = open("left_open.txt", "w")
left_open.write("unflushed")
