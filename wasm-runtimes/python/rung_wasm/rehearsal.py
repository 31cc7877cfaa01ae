"""Runs a few jobs before the snapshot, and takes back what they did.

CPython specialises bytecode and fills its caches as it goes. Without this, every job would do that
again, and write to a page of the snapshot for each function that it passed through.
"""

import csv
import io
import json
import linecache
import re
import sys
from collections.abc import Callable

from rung_cell import records, runner

# Enough for an instruction to be specialised after a first try has failed.
ROUNDS = 20
JOBS = [
    {b"filename": b"<string>", b"argument": b"-c", b"source": b"print(end='')"},
    {b"filename": b"<string>", b"wants_value": b"", b"source": b"import re; re.purge()"},
    {b"filename": b"/workspace/job.py", b"argument": b"job.py", b"source": b"x = [1.5, '']"},
]


def rehearse(run: Callable[[records.Request], object]) -> None:
    main, argv, folder = sys.modules["__main__"], sys.argv, sys.path[0]
    patterns = {name: dict(vars(re)[name]) for name in ("_cache", "_cache2")}
    for _ in range(ROUNDS):
        _use_the_library()
        for fields in JOBS:
            pieces: list[bytes] = []
            for key, value in fields.items():
                records.write(pieces.append, key, value)
            if run(records.Request(b"".join(pieces))) != 0:
                raise RuntimeError(f"a rehearsed job failed: {fields}")
    sys.modules["__main__"], sys.argv, sys.path[0] = main, argv, folder
    for name, kept in patterns.items():
        vars(re)[name].update(kept)
    vars(linecache)["_interactive_cache"].clear()
    del runner.State.request, runner.State.send


def _use_the_library() -> None:
    rows = list(csv.DictReader(io.StringIO("name,day\nada,2024-01-02\n")))
    text = json.dumps(json.loads(json.dumps(rows)), indent=1, sort_keys=True)
    for pattern in r"(\d{4})-(?P<month>\d+)\b", r"^\s*[a-z_.]+:(.*?)$", r"(?i)name|day\w*":
        re.search(pattern, text)
