"""The project folder that shell commands are tried on. It is the same every time."""

import gzip
import os
import random
from pathlib import Path

DAY = 24 * 60 * 60
# 2025-06-01. Ages are counted back from this, so that a listing does not depend on today.
NEWEST = 1_748_736_000
WORDS = (
    "foo bar baz pattern string error ERROR warning TODO hello world test main old new text "
    "apple Banana cherry naïve café 東京 42 7 1000 3.14 -5 user@example.com /usr/bin a,b key=value"
).split()
TEXTS = """\
README.md Makefile file file1 file2 file.txt file1.txt file2.txt filename foo.txt input.txt input
infile a.txt b.txt list.txt test.txt myfile output.txt app.log app.log.1 old.bak notes.txt~ core
.hidden .gitignore index.html script.sh test.php src/main.c src/util.c src/util.h src/main.o
src/app.py src/app.pyc src/App.java src/App.class src/lib/io.cpp src/lib/parse.py src/lib/x.js
docs/guide.txt docs/Guide.TXT docs/report.pdf docs/plan.doc docs/feed.xml docs/style.css
dir/file.txt dir/sub/deep/bar.txt dir1/a.txt dir1/same dir2/a.txt dir2/same foo/bar foo/baz.tmp
media/cat.jpg media/DOG.JPG media/logo.png media/icon.gif media/song.mp3 media/clip.avi
logs/access.log logs/error.log test/test_app.py backup/.svn/entries tmp/scratch.tmp""".split()
ODD_NAMES = ["my notes.txt", "docs/it's here.txt", "docs/résumé.txt", "media/a [1].jpg"]
FIXED = {
    "empty.txt": b"",
    "no-newline.txt": b"one\ntwo",
    "crlf.txt": b"one\r\ntwo\r\n",
    "latin1.txt": b"caf\xe9\nplain\n",
    "numbers.txt": b"10\n9\n-3\n2.5\n100\n9\n",
    "data.csv": b'name,city,total\nAda,London,12\n"Li, Wei",Beijing,7\nZo\xc3\xab,Oslo,30\n',
    "data.json": b'{"items": [{"id": 1, "tags": ["a", "b"]}, {"id": 2.50, "tags": []}]}\n',
    "run.sh": b'#!/bin/sh\necho "ran $0 with $#"\n',
    "logs/old.log.gz": gzip.compress(b"an old error\n", mtime=0),
    "media/large.bin": bytes(range(256)) * 6000,
}
MODES = {"run.sh": 0o755, "script.sh": 0o755, "core": 0o600, "a.txt": 0o664, "old.bak": 0o444}
LINKS = {"link.txt": "file.txt", "broken": "nowhere", "dir/up": "../docs"}


def make(top: Path) -> None:
    draw = random.Random(0)
    contents = dict(FIXED)
    for name in TEXTS + ODD_NAMES:
        lines = (draw.choices(WORDS, k=draw.randrange(7)) for _ in range(draw.randrange(1, 30)))
        contents[name] = "".join(" ".join(line) + "\n" for line in lines).encode()
    for name, data in contents.items():
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(MODES.get(name, 0o644))
    for name, target in LINKS.items():
        (top / name).symlink_to(target)
    (top / "empty").mkdir()
    for path in [*sorted(top.rglob("*")), top]:
        time = NEWEST - draw.randrange(400 * DAY)
        os.utime(path, (time, time), follow_symlinks=False)
