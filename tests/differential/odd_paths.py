"""Prints what comes of the paths that are easiest to get wrong, in the working directory."""

import os
import shutil
import tempfile


def attempt(call, *arguments, **options):
    try:
        result = call(*arguments, **options)
    except (OSError, ImportError) as error:
        result = error
    print(call.__name__, arguments, options, "->", result)


open("kept.txt", "w").close()
for call in (
    os.path.exists,
    os.path.isdir,
    os.listdir,
    os.scandir,
    os.stat,
    os.utime,
    os.chdir,
    open,
):
    attempt(call, os.path.dirname("report.txt"))
attempt(os.chmod, "", 0o700)
attempt(os.makedirs, "", exist_ok=True)
attempt(shutil.rmtree, "", ignore_errors=True)
print(list(os.walk("")), os.path.exists("kept.txt"))

os.mkdir("folder")
os.symlink("folder", "link")
for name in "link/", "link/.", "folder/..", "/", "/tmp", "/workspace":
    attempt(os.rmdir, name)
    attempt(os.unlink, name)
    attempt(os.mkdir, name)
attempt(shutil.rmtree, "link")
attempt(os.rename, "link/", "other")
attempt(os.link, "kept.txt", "/tmp/kept.txt")
attempt(os.link, "link", "twin", follow_symlinks=False)
print(sorted(os.listdir()), [entry[:3] for entry in os.fwalk("folder")])

os.utime("kept.txt", (-100, -100.5))
print(os.stat("kept.txt").st_atime, os.path.getmtime("kept.txt"))

os.chdir("link")
attempt(os.getcwd)
attempt(os.rmdir, ".")
attempt(os.rename, ".", "../moved")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
attempt(os.getcwd)
attempt(os.listdir)
attempt(open, "new.txt", "w")
attempt(__import__, "no_such_module")
