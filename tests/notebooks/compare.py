"""Compares the notebooks in `cells` between rung and the real ipykernel.

    python3 compare.py RUNG [NOTEBOOK...]

Each notebook runs under `auto` and in Linux. A cell's output, errors, value and displays must be
ipykernel's, but for `MASKS` and what `of_rung` leaves out.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
OPTIONS = ["--json", "--native=process", "--timeout=300s"]
DETAILS = "application/vnd.rung.display+json"
TIME = r"[\d.e+]+ (ns|μs|ms|s)"
MASKS = [
    # ipykernel has a terminal.
    (r"\x1b\[[\d;]*m", ""),
    (r"\r\n", "\n"),
    # Timings.
    (r"The slowest run took .*\n", ""),
    (rf"(Compiler|Parser) +: {TIME}\n", ""),
    (rf"\b{TIME}\b", "TIME"),
    # Addresses, and Altair's random names.
    (r"0x[0-9a-f]+", "ADDRESS"),
    (r"altair-viz-[0-9a-f]+", "ID"),
    # What a cell's file is called.
    (r"(/tmp/ipykernel_\d+/)?\b\d{4,}\.py|(/workspace/)?<cell \d+>", "CELL"),
]

Cell = dict[str, Any]


def rung(arguments: list[str], given: str = "") -> list[Cell]:
    command = [sys.argv[1], "run", *OPTIONS, *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def in_ipykernel(sources: list[str]) -> list[Cell]:
    arguments = ["--tier=process", "--pip=ipykernel", str(HERE / "oracle.py")]
    [result] = rung(arguments, json.dumps(sources))
    assert result["status"] == "ok", result
    cells: list[Cell] = json.loads(result["stdout"])
    for cell in cells:
        if cell["error"] and cell["error"][0] == "UsageError":
            cell["stderr"] = cell["stderr"].removesuffix(f"UsageError: {cell['error'][1]}\n")
    return cells


def in_rung(sources: list[str], tier: str) -> list[Cell]:
    cells = [{"cell_type": "code", "source": source} for source in sources]
    with tempfile.NamedTemporaryFile("w", suffix=".ipynb") as file:
        json.dump({"nbformat": 4, "metadata": {}, "cells": cells}, file)
        file.flush()
        return rung([f"--tier={tier}", file.name])


def of_rung(result: Cell) -> Cell:
    """A result in the oracle's shape, less the traceback's text and the data that rung adds."""
    error = result["error"]
    outputs = []
    for data in result["outputs"]:
        details = data.pop(DETAILS, {})
        if "dataframe" in data.get("text/html", ""):
            del data["application/json"]
        output = {"data": data, "metadata": details.get("metadata", {}), "id": details.get("id")}
        outputs.append(output)
    return {
        "stdout": result["stdout"],
        "stderr": result["stderr"].removesuffix((error or {}).get("traceback") or ""),
        "value": result["value"],
        "error": error and [error["name"], error["message"]],
        "outputs": outputs,
    }


def masked(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: masked(value) for key, value in item.items()}
    if isinstance(item, list):
        return [masked(value) for value in item]
    for pattern, replacement in MASKS if isinstance(item, str) else ():
        item = re.sub(pattern, replacement, item)
    return item


def compare(path: Path) -> tuple[int, int, int]:
    """Returns how many cells there are, how many match in both runs, and how many ran in wasm."""
    sources = [source.removesuffix("\n") for source in path.read_text().split("# %%\n")[1:]]
    expected = masked(in_ipykernel(sources))
    runs = {tier: in_rung(sources, tier) for tier in ("auto", "process")}
    wrong = set()
    for tier, results in runs.items():
        for index, (result, cell) in enumerate(zip(results, expected, strict=True)):
            found = masked(of_rung(result))
            faults = [
                f"{key}: {found[key]!r:.900}, not {cell[key]!r:.900}"
                for key in cell
                if found[key] != cell[key]
            ]
            if result["moved"] and not result["moved"]["whole"]:
                faults.append(f"moved: {result['moved']}")
            if faults:
                wrong.add(index)
                print(
                    f"{path.name}, cell {index + 1}, {tier}: {sources[index]!r}",
                    *faults,
                    sep="\n  ",
                )
    in_wasm = sum(result["tier"] == "wasm" for result in runs["auto"])
    climbs = [it["escalation"]["reason"] for it in runs["auto"] if it["escalation"]]
    print(
        f"{path.name}: {len(sources) - len(wrong)} of {len(sources)} match, {in_wasm} in wasm",
        *climbs[:1],
        sep="; ",
    )
    return len(sources), len(sources) - len(wrong), in_wasm


def main() -> int:
    paths = [Path(name) for name in sys.argv[2:]] or sorted(HERE.glob("cells/*.ipy"))
    cells, matches, in_wasm = map(sum, zip(*map(compare, paths), strict=True))
    print(f"{matches} of {cells} cells match, {in_wasm} in wasm")
    return int(matches != cells)


sys.exit(main())
