"""`check.py RUNG [NAME...]`: compares numpy in wasm with the image's own, run by `--tier process`.

A job in `stays` must not leave wasm, and one in `climbs` must. A file in `sessions` is run as
cells, and the last one's marker says how the state must move. Floats may differ by rounding.
"""

import difflib
import json
import math
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

FLOAT = re.compile(r"(?<![\w.])(-?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+))")
SAME = ("status", "exit_code", "value", "stdout", "stderr")


def run(rung: str, job: Path, *options: str) -> list[dict[str, Any]]:
    cells = ["--cells"] if job.parent.name == "sessions" else []
    command = [rung, "run", "--json", *cells, *options, str(job)]
    lines = subprocess.run(command, stdout=subprocess.PIPE, timeout=900).stdout.splitlines()
    return [json.loads(line) for line in lines]


def is_close(ours: str, theirs: str) -> bool:
    """Arrays are padded to their longest number, so spaces do not count."""
    left, right = FLOAT.split(ours), FLOAT.split(theirs)
    words = [["".join(part.split()) for part in parts[::2]] for parts in (left, right)]
    # An array shows 8 decimals, the last of which may be rounded either way.
    return words[0] == words[1] and all(
        math.isclose(float(a), float(b), rel_tol=2e-8, abs_tol=2e-8)
        for a, b in zip(left[1::2], right[1::2], strict=True)
    )


def faults(rung: str, job: Path) -> list[str]:
    cells, expected = run(rung, job, "--native=process"), run(rung, job, "--tier=process")
    if not cells or len(cells) != len(expected):
        return [f"{len(cells)} results, against {len(expected)}"]
    found = []
    for ours, theirs in zip(cells, expected, strict=True):
        if theirs["status"] != ("error" if job.stem == "errors" else "ok"):
            found.append(f"natively it ends as {theirs['status']}: {theirs['error']}")
        for field in SAME:
            a, b = str(ours[field]), str(theirs[field])
            if not is_close(a, b):
                found += difflib.unified_diff(b.split("\n"), a.split("\n"), field, "in wasm", n=0)

    *early, last = cells
    moment = (last["escalation"] or {}).get("when")
    if any(cell["tier"] != "wasm" for cell in early):
        found.append("an early cell left wasm")
    if moment != (None if job.parent.name == "stays" else "during"):
        found.append(f"it ended in {last['tier']}: {last['escalation']}")
    if early:
        way = job.read_text().rpartition("# %% by ")[2].split()[0]
        moved = last.get("moved") or {}
        if (moved.get("by"), moved.get("whole")) != (way, True):
            found.append(f"it moved as {moved}")
    return found


def main() -> int:
    rung, *names = sys.argv[1:]
    jobs = sorted(Path(__file__).parent.glob("*/*.py"))
    jobs = [job for job in jobs if not names or job.stem in names]
    failed = 0
    for job in jobs:
        found = faults(rung, job)
        print(
            "FAILED" if found else "ok",
            f"{job.parent.name}/{job.stem}",
            *found,
            sep="\n  " if found else " ",
        )
        failed += bool(found)
    print(f"{len(jobs) - failed} of {len(jobs)} jobs agree")
    return 1 if failed or not jobs else 0


if __name__ == "__main__":
    sys.exit(main())
