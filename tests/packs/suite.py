"""Runs a sample of a package's own pytest suite in Linux and in wasm, and compares the verdicts.

Of the cases that pass in Linux, 99.9% must pass in wasm or climb, and 90% must stay. One that needs
pyarrow or scipy to be collected counts as a climb. RECORDS keeps the suite, Linux's verdicts for
the next run, and in `PACKAGE/verdicts.tsv` each case that did not pass in wasm.
"""

import argparse
import collections
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

RUNNER = Path(__file__).resolve().parent / "runner"
# What is run of each suite, unless paths are given.
USUAL_PATHS = {
    "pandas": "frame series groupby reshape indexing resample tseries io/parser",
    "matplotlib": """test_agg.py test_artist.py test_axes.py test_collections.py test_colorbar.py
        test_colors.py test_contour.py test_dates.py test_figure.py test_image.py test_legend.py
        test_lines.py test_patches.py test_path.py test_scale.py test_text.py test_ticker.py
        test_transforms.py test_triangulation.py test_constrainedlayout.py test_ft2font.py
        test_mathtext.py""",
}
# More files to a session save starts of pytest, and make each climb's rewind slower.
FILES_IN_A_SESSION = 24
LEAST_RIGHT = 0.999
LEAST_STAYING = 0.9
COMMONEST = 15


class Verdict(NamedTuple):
    """`kind` is pass, fail, skip or climb."""

    kind: str
    why: str


class Suite:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.linux = arguments.linux or arguments.rung
        self.folder: Path = arguments.records.resolve() / arguments.package
        self.copy = self.folder / "suite"
        # The verdicts of the cases that cannot be compared, since Linux does not pass them.
        self.left_out: list[str] = []

    def files(self) -> list[str]:
        """The test files that were asked for, in a copy of the suite that is made once."""
        if not (self.copy / "pytest.ini").exists():
            (self.folder / "pictures").mkdir(parents=True, exist_ok=True)
            command = [self.linux, "run", "--tier=process", "--timeout=10m", f"--out={self.copy}"]
            script = str(RUNNER / "copy_suite.py")
            subprocess.run([*command, script, "--", self.arguments.package], check=True)
        tests = self.copy / "tests"
        found: list[Path] = []
        for name in self.arguments.paths or USUAL_PATHS[self.arguments.package].split():
            if not (tests / name).exists():
                sys.exit(f"the suite has no {name}; see {tests}")
            found += sorted((tests / name).rglob("test_*.py")) or [tests / name]
        return [str(path.relative_to(tests)) for path in found]

    def compare(self, files: list[str]) -> dict[str, Verdict]:
        """The verdicts in wasm of the cases in `files` that pass in Linux."""
        in_linux = self.in_linux(files)
        in_linux = {name: it for name, it in in_linux.items() if self.arguments.match in name}
        verdicts = {name: it for name, it in in_linux.items() if it.kind == "climb"}
        left = [name for name, it in in_linux.items() if it.kind == "pass"]
        self.left_out += [it.kind for it in in_linux.values() if it.kind in ("fail", "skip")]
        while left:
            verdicts.update(self.in_wasm(left))
            left = [case for case in left if case not in verdicts]
        counts = collections.Counter(verdict.kind for verdict in verdicts.values())
        print(f"{files[0]}...: {len(in_linux)} cases, {dict(counts)}", file=sys.stderr)
        return verdicts

    def in_linux(self, files: list[str]) -> dict[str, Verdict]:
        cells = [self.start(is_reference=True), *map(self.collect, files), "driver.run_all()"]
        key = hashlib.sha256(repr(cells).encode() + (RUNNER / "driver.py").read_bytes())
        record = self.folder / f"linux-{key.hexdigest()[:16]}.json"
        if not record.exists():
            results = self.session(self.linux, ["--tier=process", "--timeout=2h"], cells)
            if len(results) != len(cells) or {results[0]["status"], results[-1]["status"]} != {
                "ok"
            }:
                errors = [result["error"] for result in results if result["error"]]
                sys.exit(f"{files[0]}... cannot be run in Linux: {errors}")
            record.write_text(json.dumps(dict(printed(results[-1]))))
        return {name: Verdict(*it) for name, it in json.loads(record.read_text()).items()}

    def in_wasm(self, cases: list[str]) -> Iterator[tuple[str, Verdict]]:
        """Goes as far as the first case that ends the interpreter."""
        files = list(dict.fromkeys(map(file_of, cases)))
        cells = [self.start(is_reference=False), *map(self.collect, files)]
        cells += [f"driver.run({case!a})" for case in cases]
        results = self.session(self.arguments.rung, ["--tier=wasm", "--timeout=3m"], cells)
        if len(results) <= 1 + len(files) or results[0]["status"] != "ok":
            sys.exit(f"pytest cannot start in wasm: {[it['error'] for it in results[:1]]}")
        of_files = dict(zip(files, map(verdict_of, results[1:]), strict=False))
        for case, result in zip(cases, results[1 + len(files) :], strict=False):
            of_file = of_files[file_of(case)]
            if of_file.kind == "pass":
                yield case, verdict_of(result)
            else:
                yield case, Verdict(of_file.kind, f"collecting its file: {of_file.why}")
            if result["restarted"]:
                return

    def start(self, is_reference: bool) -> str:
        lines = ["import sys", "sys.path.append('/runner')", "import driver"]
        return "\n".join([*lines, f"driver.start({self.arguments.package!r}, {is_reference})"])

    def collect(self, file: str) -> str:
        return f"driver.collect({file!r}, {self.arguments.share}, {self.arguments.seed})"

    def session(self, rung: str, options: list[str], cells: list[str]) -> list[dict[str, Any]]:
        access = "ro" if "--tier=wasm" in options else "rw"
        mounts = [f"{self.copy}:/suite", f"{RUNNER}:/runner"]
        mounts.append(f"{self.folder}/pictures:/pictures:{access}")
        command = [rung, "run", "--json", "--cells", "--memory=3G", *options]
        command += [f"--mount={mount}" for mount in mounts]
        with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
            script.write("".join(f"# %%\n{cell}\n" for cell in cells))
            script.flush()
            done = subprocess.run(
                [*command, script.name], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
            )
        return [json.loads(line) for line in done.stdout.splitlines()]


def file_of(case: str) -> str:
    return case.partition("::")[0].removeprefix("tests/")


def printed(result: dict[str, Any]) -> list[tuple[str, Verdict]]:
    lines = re.findall(r"(?m)^@verdict (.*)", result["stdout"])
    return [(name, Verdict(kind, why)) for name, kind, why in map(json.loads, lines)]


def verdict_of(result: dict[str, Any]) -> Verdict:
    message = (result["error"] or {}).get("message", result["status"])
    if result["status"] == "unsupported":
        return Verdict("climb", message.removesuffix(", and the job may not leave its tier"))
    verdicts = printed(result)
    return verdicts[0][1] if verdicts else Verdict("fail", message)


def report(verdicts: dict[str, Verdict]) -> bool:
    """Prints the totals and the commonest reasons, and says whether the targets are met."""
    climbs = {case: it.why for case, it in verdicts.items() if it.kind == "climb"}
    faults = {case: it.why for case, it in verdicts.items() if it.kind in ("fail", "skip")}
    for heading, reasons in ("Climbs", climbs), ("Differences", faults):
        alike = collections.defaultdict(list)
        for case, why in reasons.items():
            alike[re.sub(r"\b\d+\b", "N", why.strip().partition("\n")[0])[:150]].append(case)
        print(f"{heading}:")
        for why, cases in sorted(alike.items(), key=lambda it: -len(it[1]))[:COMMONEST]:
            print(f"{len(cases):7}  {why}\n{'':11}{cases[0][:150]}")
    total = len(verdicts)
    stayed = total - len(climbs) - len(faults)
    print(f"Of {total} cases, {stayed} pass in wasm, {len(climbs)} climb, {len(faults)} differ.")
    is_right = total - len(faults) >= LEAST_RIGHT * total
    return total > 0 and is_right and stayed >= LEAST_STAYING * total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rung", help="the program to test")
    parser.add_argument("records", metavar="RECORDS", type=Path, help="a folder")
    parser.add_argument("package", choices=USUAL_PATHS)
    parser.add_argument("paths", nargs="*", help="folders and files of the package's tests")
    parser.add_argument("--share", type=float, default=1.0, help="of the cases, to run")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample")
    parser.add_argument("--match", default="", help="in wasm, run only cases with this in the name")
    parser.add_argument("--jobs", type=int, default=1, help="sessions at once")
    parser.add_argument("--linux", metavar="RUNG", help="another program, for the Linux side")
    arguments = parser.parse_intermixed_args()

    suite = Suite(arguments)
    files = suite.files()
    starts = range(0, len(files), FILES_IN_A_SESSION)
    verdicts: dict[str, Verdict] = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for some in pool.map(suite.compare, [files[at : at + FILES_IN_A_SESSION] for at in starts]):
            verdicts.update(some)
    rows = (
        f"{it.kind}\t{case}\t{it.why!a}\n" for case, it in verdicts.items() if it.kind != "pass"
    )
    (suite.folder / "verdicts.tsv").write_text("".join(rows), errors="replace")
    print(f"Left out for their verdict in Linux: {dict(collections.Counter(suite.left_out))}")
    return 0 if report(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
