"""Runs bash scripts under `auto` and in Linux, and compares their output, status and files.

Each runs on the folder of tree.py. A file of cases has a line `## stays: title` or
`## climbs: title` before each script. With --lines, each line of the file is a script that may do
either, and one whose answer varies between runs in Linux is not judged.

Linux is `--tier process`, which is quick. Where wasm disagrees with that, the VM decides.
"""

import argparse
import collections
import dataclasses
import difflib
import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tree

HEADING = re.compile(r"(?m)^## (stays|climbs): (.*)\n")
NETWORK = re.compile(
    r"://|\b(ssh\S*|scp|sftp|rsync|ping|curl|wget|dig|host|nslookup|nc|netcat|telnet|ftp|ifconfig"
    r"|ip|netstat|traceroute|mailx?|sendmail|mutt|lynx|tcpdump|nmap|yum|apt-get|brew|/dev/tcp)\b"
)
COMPARED = ("status", "exit_code", "stdout", "stderr", "files", "saved")
# The lines of one difference that are shown.
MOST_LINES = 12
# The runs in which Linux may show that an answer varies, as when two programs race to write.
RERUNS = 8

Answer = dict[str, Any]


@dataclasses.dataclass
class Case:
    title: str
    script: str
    # `stays`, `climbs`, or nothing if either will do.
    place: str = ""


@dataclasses.dataclass
class Verdict:
    case: Case
    # Why it climbed, if it did.
    reason: str | None
    faults: list[str]
    varies: bool = False


class Runner:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.rung = options.rung
        self.linux = options.linux or options.rung
        self.timeout = "10s" if options.lines else "120s"
        self.folder = folder
        if not (folder / "tree").exists():
            tree.make(folder / "tree")

    def run(self, rung: str, option: str, script: str) -> Answer:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            out = Path(scratch, "out")
            command = [rung, "run", "--json", "--lang=bash", option, "--packages=deny"]
            command += [f"--timeout={self.timeout}", "--max-output=1M", "--disk=64M"]
            command += [f"--dir={self.folder / 'tree'}", f"--out={out}", f"-c={script}"]
            variables = {**os.environ, "RUNG_DATA": f"{scratch}/data"}
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, env=variables, timeout=1800
            )
            if not done.stdout:
                return {"status": "no result", "stderr": done.stderr.decode(errors="replace")}
            return {**json.loads(done.stdout), "saved": describe_files(out)}

    def in_linux(self, script: str) -> Answer:
        record = self.folder / hashlib.sha256(script.encode()).hexdigest()
        if record.exists():
            return dict(json.loads(record.read_text()))
        answer = self.run(self.linux, "--tier=process", script)
        record.write_text(json.dumps(answer))
        return answer

    def judge(self, case: Case) -> Verdict:
        ours = self.run(self.rung, "--native=process", case.script)
        reason = (ours.get("escalation") or {}).get("reason")
        verdict = Verdict(case, reason, differences(ours, self.in_linux(case.script)))
        if verdict.faults:
            self.judge_again(verdict, ours)
        if ours["status"] == "no result":
            verdict.faults.append(ours["stderr"])
        elif case.place == "stays" and ours["tier"] != "wasm":
            verdict.faults.append(f"it climbed: {reason}")
        elif case.place == "climbs" and ours["tier"] == "wasm":
            verdict.faults.append("it stayed in wasm")
        return verdict

    def judge_again(self, verdict: Verdict, ours: Answer) -> None:
        """Compares `ours` with fresh runs: in the VM, or on the tier that it has climbed to."""
        script = verdict.case.script
        for tier in ["--tier=process"] if verdict.reason else ["--tier=process", "--tier=vm"]:
            first = self.run(self.linux, tier, script)
            verdict.faults = differences(ours, first)
            if verdict.faults and not verdict.case.place and self.varies(tier, script, first):
                verdict.faults, verdict.varies = [], True
            if not verdict.faults:
                return

    def varies(self, tier: str, script: str, first: Answer) -> bool:
        if tier == "--tier=process" and differences(first, self.in_linux(script)):
            return True
        # The wait makes a reading of the clock show.
        time.sleep(1)
        return any(differences(first, self.run(self.linux, tier, script)) for _ in range(RERUNS))


def describe_files(out: Path) -> list[str]:
    found = []
    for folder, folders, names in os.walk(out):
        for path in (Path(folder, name) for name in folders + names):
            mode = path.lstat().st_mode
            if path.is_symlink():
                contents = os.readlink(path)
            elif path.is_file() and os.access(path, os.R_OK):
                contents = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            else:
                contents = ""
            found.append(f"{str(path.relative_to(out))!r} {mode:o} {contents}")
    return sorted(found)


def differences(ours: Answer, theirs: Answer) -> list[str]:
    found = []
    for key in COMPARED:
        left, right = (as_lines(answer.get(key)) for answer in (theirs, ours))
        if left != right:
            lines = list(difflib.unified_diff(left[:2000], right[:2000], n=0))[2:]
            found += [f"{key} differs (- Linux, + ours)", *(it[:200] for it in lines[:MOST_LINES])]
    return found


def as_lines(value: object) -> list[str]:
    return [str(it) for it in value] if isinstance(value, list) else str(value).split("\n")


def read_cases(path: Path) -> list[Case]:
    _, *parts = HEADING.split(path.read_text())
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [Case(f"{path.stem}: {title}", script, place) for place, title, script in triples]


def read_lines(path: Path, count: int, seed: int) -> list[Case]:
    lines = sorted({it for it in path.read_text().splitlines() if not NETWORK.search(it)})
    random.Random(seed).shuffle(lines)
    return [Case(line, line) for line in lines[:count]]


def summarise(verdicts: list[Verdict]) -> None:
    reasons = collections.Counter(it.reason for it in verdicts if it.reason)
    for reason, count in reasons.most_common(40):
        print(f"{count:5} climbed: {reason}")
    stayed = len(verdicts) - reasons.total()
    print(f"{stayed} of {len(verdicts)} stayed in wasm ({stayed / len(verdicts):.1%})")
    print(f"{sum(it.varies for it in verdicts)} vary in Linux")
    print(f"{sum(bool(it.faults) for it in verdicts)} failed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rung", help="the program to test")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--lines", type=int, metavar="N", help="run a sample of N one-liners")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample")
    parser.add_argument("--match", default="", help="run only titles that have this pattern")
    parser.add_argument("--jobs", type=int, default=1, help="scripts at once")
    parser.add_argument("--linux", metavar="RUNG", help="another program, for the Linux side")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep Linux's answers for reuse")
    parser.add_argument("--verbose", action="store_true", help="list what climbs or varies")
    options = parser.parse_args()
    cases = []
    for path in options.files:
        cases += (
            read_lines(path, options.lines, options.seed) if options.lines else read_cases(path)
        )
    cases = [case for case in cases if re.search(options.match, case.title)]
    if not cases:
        parser.error("there is no script to run")
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        runner = Runner(options, (options.keep or Path(scratch)).resolve())
        for verdict in pool.map(runner.judge, cases):
            verdicts.append(verdict)
            if verdict.faults:
                print(f"FAILED {verdict.case.title}", *verdict.faults, sep="\n  ", flush=True)
            elif options.verbose and (verdict.reason or verdict.varies):
                print(f"{verdict.reason or 'varies'}: {verdict.case.title}", flush=True)
    summarise(verdicts)
    return any(it.faults for it in verdicts)


if __name__ == "__main__":
    sys.exit(main())
