"""Runs the test suites of the shell's programs under `auto`, and reports the share that stays.

Each test is a job of its own, and must end as it does in Linux. Linux is `--tier process`, which is
quick. Where wasm disagrees with that, the VM decides.

The suites come from the Debian source packages that `rung setup` keeps in the cache. For --sources,
run `apt-get source --download-only NAME` on Debian 13.
"""

import argparse
import collections
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from suites import SUITES, Suite

HERE = Path(__file__).resolve().parent
UNPACK = HERE.parents[2] / "wasm-runtimes/shell/shared/unpack.sh"
# automake's meanings of a test's exit status.
RESULTS = {0: "passed", 77: "skipped"}
# The lines of a failed test's output that are shown.
MOST_LINES = 30


@dataclasses.dataclass
class Outcome:
    result: str
    # Why it climbed, if it did.
    reason: str | None = None
    output: str = ""


@dataclasses.dataclass
class Runner:
    options: argparse.Namespace
    name: str
    folder: Path

    def run(self, rung: str, option: str, test: str) -> Outcome:
        command = [rung, "exec", "--json", option, "--packages=deny", "--max-output=1M"]
        command += [f"--timeout={self.options.timeout}", f"--dir={self.folder}", "--"]
        command += ["bash", f"guest/{SUITES[self.name].driver}", self.name, test]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=3600)
        if not done.stdout:
            return Outcome("gave no result", output=done.stderr.decode(errors="replace"))
        answer = json.loads(done.stdout)
        result = RESULTS.get(answer["exit_code"], "failed")
        if answer["status"] == "timeout":
            result = "timed out"
        reason = (answer.get("escalation") or {}).get("reason")
        if answer["tier"] != "wasm" and not reason:
            reason = "it started in Linux"
        return Outcome(result, reason, answer["stdout"] + answer["stderr"])

    def judge(self, test: str) -> tuple[Outcome, str | None]:
        """Returns how a test ends under `auto`, and how in Linux if that differs."""
        ours = self.run(self.options.rung, "--native=process", test)
        if ours.result == "passed":
            return ours, None
        # An emulated VM runs out of time too easily to excuse that in wasm.
        vm_decides = not ours.reason and ours.result != "timed out"
        for tier in ["process", "vm"] if vm_decides else ["process"]:
            theirs = self.run(self.options.linux or self.options.rung, f"--tier={tier}", test)
            if theirs.result == ours.result:
                return ours, None
        return ours, theirs.result


def cached_sources(name: str) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("RUNG_HOME") or caches / "rung")
    found = list(cache.glob(f"entries/shell_{name}-*/sources"))
    if not found:
        sys.exit(f"{cache} has no source of {name}: run `rung setup`, or give --sources")
    return max(found, key=lambda folder: folder.stat().st_mtime)


def prepare(name: str, suite: Suite, sources: Path, scratch: Path) -> tuple[Path, list[str]]:
    """Returns the folder that a suite's jobs get, and the names of its tests."""
    (scratch / "sources").symlink_to(sources.resolve())
    subprocess.run(["sh", UNPACK, name], cwd=scratch, check=True)
    tests = suite.list_tests(scratch / name)
    folder = scratch / "workspace"
    shutil.copytree(HERE / "guest", folder / "guest")
    for path in suite.kept:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name / path).rename(folder / path)
    return folder, tests


def use_default_locale(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(re.sub(rb"en_US\.(UTF-8|utf8)", b"C.UTF-8", path.read_bytes()))


def summarise(name: str, outcomes: list[Outcome], faults: int) -> None:
    reasons = collections.Counter(it.reason for it in outcomes if it.reason)
    for reason, count in reasons.most_common(40):
        print(f"{count:5} climbed: {reason}")
    results = collections.Counter(it.result for it in outcomes)
    print(f"{name}:", ", ".join(f"{count} {result}" for result, count in results.most_common()))
    stayed = sum(it.result == "passed" and not it.reason for it in outcomes)
    share = stayed / max(results["passed"], 1)
    print(f"{name}: {stayed} of the {results['passed']} that passed stayed in wasm ({share:.0%})")
    print(f"{name}: {faults} ended differently in Linux", flush=True)


def run_suite(name: str, options: argparse.Namespace) -> int:
    """Returns how many tests end differently in Linux."""
    outcomes = []
    faults = 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        sources = options.sources or cached_sources(name)
        folder, tests = prepare(name, SUITES[name], sources, Path(scratch))
        if options.default_locale:
            use_default_locale(folder)
        tests = [test for test in tests if re.search(options.match, test)]
        if not tests:
            sys.exit(f"{name} has no test to run")
        verdicts = pool.map(Runner(options, name, folder).judge, tests)
        for test, (ours, theirs) in zip(tests, verdicts, strict=True):
            outcomes.append(ours)
            if options.verbose:
                print(f"{test} {ours.result}: {ours.reason or 'in wasm'}", flush=True)
            if theirs:
                faults += 1
                print(f"DIFFERS {name}: {test} {ours.result}, but in Linux it {theirs}")
                for line in ours.output.splitlines()[-MOST_LINES:]:
                    print(f"  {line[:200]}", flush=True)
    summarise(name, outcomes, faults)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rung", help="the program to test")
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--sources", type=Path, metavar="DIR", help="has the source packages")
    parser.add_argument("--match", default="", help="run only tests that have this pattern")
    parser.add_argument("--jobs", type=int, default=1, help="tests at once")
    parser.add_argument("--timeout", default="300s", help="for each test")
    parser.add_argument("--linux", metavar="RUNG", help="another program, for the Linux side")
    parser.add_argument("--verbose", action="store_true", help="say how each test ended")
    parser.add_argument(
        "--default-locale", action="store_true", help="put C.UTF-8 for the tests' en_US.UTF-8"
    )
    options = parser.parse_args()
    faults = [run_suite(name, options) for name in options.suites]
    return any(faults)


if __name__ == "__main__":
    sys.exit(main())
