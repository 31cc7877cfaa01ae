# Files. Each cell is a job of its own: see docs/benchmark.md.

# %% scaffold a project
from pathlib import Path
for name in ["src/app/__init__.py", "src/app/main.py", "tests/test_main.py", "README.md"]:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"# {name}\n")
print(sorted(map(str, Path().rglob("*.py"))))

# %% zip some reports
import zipfile
with zipfile.ZipFile("reports.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    for quarter in range(1, 4):
        archive.writestr(f"q{quarter}.txt", "steady\n" * 100 * quarter)
with zipfile.ZipFile("reports.zip") as archive:
    print([(i.filename, i.file_size, hex(i.CRC)) for i in archive.infolist()], archive.testzip())

# %% round-trip a tarball
import os, tarfile
os.makedirs("site/css")
open("site/css/main.css", "w").write("body { margin: 0 }")
with tarfile.open("site.tar.gz", "w:gz") as tar:
    tar.add("site")
with tarfile.open("site.tar.gz") as tar:
    tar.extractall("copy", filter="data")
    print(tar.getnames(), os.path.getsize("copy/site/css/main.css"))

# %% find duplicate files
import hashlib
from pathlib import Path
by_digest = {}
for name, body in [("a.txt", "same"), ("b.txt", "other"), ("c.txt", "same")]:
    Path(name).write_text(body)
for path in sorted(Path().glob("*.txt")):
    with path.open("rb") as file:
        by_digest.setdefault(hashlib.file_digest(file, "sha1").hexdigest()[:8], []).append(path.name)
print({d: names for d, names in by_digest.items() if len(names) > 1})

# %% search a gzipped log
import gzip
with gzip.open("app.log.gz", "wt") as log:
    log.writelines(f"{n} {'ERROR' if n % 997 == 0 else 'INFO'} tick\n" for n in range(1, 5000))
print([line.split()[0] for line in gzip.open("app.log.gz", "rt") if "ERROR" in line])

# %% rename photos in bulk
import glob, os
for name in ["IMG 003.JPG", "IMG 001.JPG", "notes.md"]:
    open(name, "x").close()
for n, name in enumerate(sorted(glob.glob("*.JPG")), 1):
    os.rename(name, f"trip-{n:02}{os.path.splitext(name)[1].lower()}")
print(sorted(os.listdir()))

# %% save settings atomically
import json, os, tempfile
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as draft:
    json.dump({"theme": "dark"}, draft)
    draft.flush()
    os.fsync(draft.fileno())
os.replace(draft.name, "settings.json")
print(os.listdir(), open("settings.json").read())

# %% read the tail of a file
with open("long.txt", "w") as file:
    for n in range(20_000):
        print("line", n, file=file)
with open("long.txt", "rb") as file:
    file.seek(-64, 2)
    print(file.read().decode().splitlines()[-3:])

# %% replace a name in place
import fileinput, pathlib
pathlib.Path("api.py").write_text("def get_usr():\n    pass\nget_usr()\n")
for line in fileinput.input("api.py", inplace=True, backup=".bak"):
    print(line.replace("get_usr", "get_user"), end="")
print(pathlib.Path("api.py").read_text(), pathlib.Path("api.py.bak").exists())

# %% split a CSV into parts
import csv, itertools
for n, rows in enumerate(itertools.batched(([i, i * i] for i in range(250)), 100)):
    with open(f"part{n}.csv", "w", newline="") as file:
        csv.writer(file).writerows([["n", "square"], *rows])
        print(file.name, file.tell())

# %% write a tone as WAV
import math, struct, wave
with wave.open("tone.wav", "wb") as out:
    out.setparams((1, 2, 8000, 0, "NONE", ""))
    out.writeframes(b"".join(struct.pack("<h", int(9000 * math.sin(n * 0.3456))) for n in range(4000)))
with wave.open("tone.wav") as sound:
    print(sound.getnframes() / sound.getframerate(), "s")

# %% compare two folders
import filecmp, pathlib, shutil
old = pathlib.Path("old")
old.mkdir()
for name in ("keep", "edit", "skip.tmp"):
    (old / name).write_text(name)
shutil.copytree("old", "new", ignore=shutil.ignore_patterns("*.tmp"))
pathlib.Path("new/edit").write_text("changed")
result = filecmp.dircmp("old", "new")
print(result.left_only, result.diff_files, result.same_files)

# %% rotate a log
import glob, logging, logging.handlers
log = logging.getLogger("job")
log.addHandler(logging.handlers.RotatingFileHandler("job.log", maxBytes=200, backupCount=2))
for n in range(40):
    log.warning("step %d was slow", n)
print(sorted(glob.glob("job.log*")), open("job.log").readline())

# %% checkpoint with pickle
import collections, pickle
with open("state.pkl", "wb") as file:
    pickle.dump({"epoch": 3, "seen": collections.Counter("banana"), "best": (0.91, b"\x00")}, file)
print(pickle.load(open("state.pkl", "rb")))

# %% convert a file's encoding
from pathlib import Path
Path("export.txt").write_text("naïve\r\nsmörgås\r\n", encoding="utf-16", newline="")
Path("clean.txt").write_text(Path("export.txt").read_text("utf-16"), "utf-8")
print(Path("export.txt").read_bytes()[:6], Path("clean.txt").read_bytes())

# %% compare compressors
import bz2, lzma, zlib
data = "".join(f"{n},sensor-{n % 7},{n * 31 % 100}\n" for n in range(3000)).encode()
for module in (zlib, bz2, lzma):
    print(module.__name__, f"{len(module.compress(data)) / len(data):.0%}")

# %% make a script executable and link it
import os, stat
open("deploy-v2.sh", "w").write("#!/bin/sh\n")
os.chmod("deploy-v2.sh", 0o750)
os.symlink("deploy-v2.sh", "deploy")
print(stat.filemode(os.stat("deploy").st_mode), os.readlink("deploy"), os.access("deploy", os.X_OK))

# %% write a module and import it
import importlib, sys
open("shapes.py", "w").write("def area(w, h):\n    return w * h\n")
sys.path.insert(0, ".")
importlib.invalidate_caches()
print(importlib.import_module("shapes").area(6, 7))

# %% patch a file through mmap
import mmap
open("image.bin", "wb").write(b"\0" * 4000 + b"VERSION=1" + b"\0" * 87)
with open("image.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
    at = view.find(b"VERSION=")
    view[at + 8] = ord("2")
print(at, open("image.bin", "rb").read().strip(b"\0"))

# %% draw a bar chart as SVG
from xml.dom import minidom
bars = "".join(f'<rect x="{20 * i}" y="{50 - h}" width="16" height="{h}"/>' for i, h in enumerate([12, 40, 27]))
open("bars.svg", "w").write(f'<svg viewBox="0 0 60 50">{bars}</svg>')
print(minidom.parse("bars.svg").toprettyxml(indent=" "))
