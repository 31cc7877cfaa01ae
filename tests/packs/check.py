"""Compares the data pack with the image's own packages, which `--tier process` runs.

A job in `AREA/stays` must not leave wasm, and one in `AREA/climbs` must, as it runs. A file in
`AREA/sessions` is run as cells, and its last marker says how the state must move: `# %% by
transfer`, `# %% by replay`, or `# %% in wasm` if it must not. A job whose name ends in `errors`
must fail. Any folder `AREA/files` is each job's working directory. Two comments add to that:

    # options: --memory 2G       more options for `rung run`, in both tiers
    # reason: pyarrow            words that the reason for the climb must have

The two tiers must agree in their output, their displays and the files that they make. Floats may
differ by rounding, and pictures in a few pixels.
"""

import argparse
import base64
import difflib
import hashlib
import io
import json
import math
import re
import shlex
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
KINDS = ("stays", "climbs", "sessions")
FLOAT = re.compile(r"(?<![\w.])(-?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+))")
TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z?")
SAME = ("status", "exit_code", "value", "stdout", "stderr")
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".bmp")
# The lines of one difference that are shown.
MOST_LINES = 30

Cell = dict[str, Any]


class Run:
    """One job's results on one tier, which are kept in `folder`."""

    def __init__(self, rung: str, job: Path, tier_option: str, folder: Path) -> None:
        self.out = folder / "out"
        record = folder / "results.json"
        if not record.exists():
            folder.mkdir(parents=True, exist_ok=True)
            command = [rung, "run", "--json", tier_option, "--out", str(self.out), *options(job)]
            done = subprocess.run([*command, str(job)], stdout=subprocess.PIPE, timeout=900)
            record.write_bytes(done.stdout)
        self.cells: list[Cell] = [json.loads(line) for line in record.read_bytes().splitlines()]
        if not self.cells or any(cell["status"] not in ("ok", "error") for cell in self.cells):
            record.unlink()

    def files(self) -> dict[str, bytes]:
        """The files that the job made, and the pictures that it displayed."""
        paths = (path for path in self.out.rglob("*") if path.is_file())
        found = {str(path.relative_to(self.out)): path.read_bytes() for path in paths}
        displays = (display for cell in self.cells for display in cell["outputs"])
        for number, display in enumerate(displays, 1):
            for kind, content in display.items():
                name = f"display {number}.{kind.rpartition('/')[2]}"
                is_picture = name.endswith(PICTURES)
                found[name] = base64.b64decode(content) if is_picture else str(content).encode()
        return found


def comments(job: Path, name: str) -> list[str]:
    return re.findall(rf"(?m)^# {name}: (.*)", job.read_text())


def options(job: Path) -> list[str]:
    words = [word for line in comments(job, "options") for word in shlex.split(line)]
    if job.parent.name == "sessions":
        words.append("--cells")
    if (files := job.parents[1] / "files").is_dir():
        words += ["--dir", str(files)]
    return words


def fingerprint(job: Path) -> str:
    digest = hashlib.sha256(job.read_bytes())
    for path in sorted(job.parents[1].glob("files/**/*")):
        digest.update(path.name.encode() + (path.read_bytes() if path.is_file() else b""))
    return digest.hexdigest()[:16]


def is_close(ours: str, theirs: str) -> bool:
    """Arrays are padded to their longest number, so spaces do not count where a float differs."""
    left, right = FLOAT.split(ours), FLOAT.split(theirs)
    if left[1::2] == right[1::2]:
        return ours == theirs
    words = [["".join(part.split()) for part in parts[::2]] for parts in (left, right)]
    # An array shows 8 decimals, the last of which may be rounded either way.
    return words[0] == words[1] and all(
        math.isclose(float(a), float(b), rel_tol=2e-8, abs_tol=2e-8)
        for a, b in zip(left[1::2], right[1::2], strict=True)
    )


def text_faults(name: str, ours: str, theirs: str) -> list[str]:
    if is_close(ours, theirs):
        return []
    lines = difflib.unified_diff(theirs.split("\n"), ours.split("\n"), name, "in wasm", n=0)
    return [line.rstrip("\n")[:400] for line in lines][:MOST_LINES]


def picture_faults(rung: str, name: str, ours: bytes, theirs: bytes) -> list[str]:
    """The image's Pillow compares the two, so that the host needs no package."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ours").write_bytes(ours)
        Path(folder, "theirs").write_bytes(theirs)
        script = str(HERE / "runner/pictures.py")
        command = [rung, "run", "--tier=process", "--dir", folder, script, "--", "ours", "theirs"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return [f"{name}: {done.stderr.strip()}"] if done.returncode else []


def members(name: str, archive: bytes) -> dict[str, bytes]:
    """The files of a zip archive, such as a workbook, without the times at which it was written."""
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        found = {f"{name}/{member}": opened.read(member) for member in opened.namelist()}
    properties = f"{name}/docProps/core.xml"
    if properties in found:
        found[properties] = TIMESTAMP.sub(b"", found[properties])
    return found


def file_faults(rung: str, ours: dict[str, bytes], theirs: dict[str, bytes]) -> list[str]:
    found = [f"only one tier made {name}" for name in sorted(ours.keys() ^ theirs.keys())]
    for name in sorted(ours.keys() & theirs.keys()):
        left, right = ours[name], theirs[name]
        if left == right:
            continue
        if name.endswith(PICTURES):
            found += picture_faults(rung, name, left, right)
        elif left.startswith(b"PK\3\4") and right.startswith(b"PK\3\4"):
            found += file_faults(rung, members(name, left), members(name, right))
        else:
            try:
                found += text_faults(name, left.decode(), right.decode())
            except UnicodeDecodeError:
                found.append(f"{name} differs: {len(left)} bytes, against {len(right)}")
    return found


def place_faults(job: Path, cells: list[Cell]) -> list[str]:
    """What is wrong with where the job's cells ran."""
    *early, last = cells
    escalation = last["escalation"] or {}
    found = [f"an early cell left wasm: {it['escalation']}" for it in early if it["tier"] != "wasm"]
    marker = job.read_text().rpartition("# %% ")[2].split()[:2] if early else []
    stays = job.parent.name == "stays" or marker == ["in", "wasm"]
    is_placed = last["tier"] == "wasm" if stays else escalation.get("when") == "during"
    if not is_placed:
        found.append(f"it ended in {last['tier']}: {last['escalation']}")
    for words in comments(job, "reason"):
        if words not in escalation.get("reason", ""):
            found.append(f"its reason lacks {words!r}: {last['escalation']}")
    moved = last["moved"] or {}
    if early and not stays and (["by", moved.get("by")] != marker or not moved.get("whole")):
        found.append(f"it moved as {moved}")
    return found


def faults(arguments: argparse.Namespace, job: Path, scratch: Path) -> list[str]:
    linux = arguments.linux or arguments.rung
    kept = (arguments.keep or scratch) / f"{job.stem}-{fingerprint(job)}"
    ours = Run(arguments.rung, job, "--native=process", scratch / "wasm")
    theirs = Run(linux, job, "--tier=process", kept)
    if not ours.cells or len(ours.cells) != len(theirs.cells):
        return [f"{len(ours.cells)} results, against {len(theirs.cells)}"]
    found = place_faults(job, ours.cells)
    for cell, expected in zip(ours.cells, theirs.cells, strict=True):
        if expected["status"] != ("error" if job.stem.endswith("errors") else "ok"):
            found.append(f"natively it ends as {expected['status']}: {expected['error']}")
        for field in SAME:
            found += text_faults(field, str(cell[field]), str(expected[field]))
    return found + file_faults(linux, ours.files(), theirs.files())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rung", help="the program to test")
    parser.add_argument("names", nargs="*", help="only these: AREA, AREA/stays, a job's name...")
    parser.add_argument("--linux", metavar="RUNG", help="another program, for the Linux side")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep Linux's answers for reuse")
    arguments = parser.parse_intermixed_args()

    paths = sorted(path for kind in KINDS for path in HERE.glob(f"*/{kind}/*.py"))
    jobs = {str(path.relative_to(HERE).with_suffix("")): path for path in paths}
    chosen: set[str] = set()
    for name in arguments.names:
        matches = {it for it in jobs if f"/{name.strip('/').removesuffix('.py')}/" in f"/{it}/"}
        if not matches:
            parser.error(f"no area or job is named {name}")
        chosen |= matches
    names = sorted(chosen or jobs)
    failed = 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            found = faults(arguments, jobs[name], Path(scratch))
        print(f"{'FAILED' if found else 'ok'} {name}", *found, sep="\n  ", flush=True)
        failed += bool(found)
    print(f"{len(names) - failed} of {len(names)} jobs agree")
    return 1 if failed or not names else 0


if __name__ == "__main__":
    sys.exit(main())
