"""`rung run --out DIR nb.ipynb`, judged by Jupyter's nbformat."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import nbformat  # type: ignore
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook  # type: ignore

BINARY = os.environ["RUNG_BINARY"]
RICH = """class Rich:
    def __repr__(self): return 'rich'
    def _repr_html_(self): return '<b>é</b>'
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("RUNG_DATA", str(tmp_path / "data"))


def rung(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, *words], capture_output=True, text=True)


def save(*sources: str) -> None:
    nbformat.write(new_notebook(cells=[new_code_cell(source) for source in sources]), "a.ipynb")


def load(path: str) -> Any:
    """Reads a notebook that must be valid as it is, with nothing for nbformat to repair."""
    assert list(nbformat.validator.iter_validate(json.loads(Path(path).read_text()))) == []
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return notebook


def shown(cell: Any) -> list[tuple[str, str]]:
    """Each output's stream or type, with its plain text."""
    return [
        (
            output.get("name", output.output_type),
            output.get("text") or output.get("ename") or output.data["text/plain"],
        )
        for output in cell.outputs
    ]


@pytest.mark.parametrize("options", [["--tier=wasm"], ["--tier=process"], ["--json"]], ids=str)
def test_the_notebook_gets_every_kind_of_output(options: list[str]) -> None:
    cells = [
        new_markdown_cell("# Title", metadata={"tags": ["kept"]}),
        new_code_cell(RICH + "print('é'); display(Rich()); print('after'); 6 * 7"),
        new_code_cell("Rich()", execution_count=9, metadata={"scrolled": True}),
        new_code_cell("import sys; print('warned', file=sys.stderr); 1 / 0"),
        new_code_cell("handle = display('old', display_id=True)"),
        new_code_cell(
            "from IPython.display import clear_output\n"
            "print('gone'); clear_output(); print('left'); handle.update('new')"
        ),
        new_code_cell(""),
    ]
    given = new_notebook(cells=cells, metadata={"authors": [{"name": "Zoë"}]})
    nbformat.write(given, "a.ipynb")
    ran = rung("run", *options, "--timeout=300s", "--out", "out", "a.ipynb")
    assert ran.returncode == 1 and "wrote the executed notebook to" in ran.stderr, ran.stderr
    assert '"stdout":3' not in ran.stdout and '"clear"' not in ran.stdout

    notebook = load("out/a.ipynb")
    assert notebook.metadata == given.metadata
    for key in ("id", "cell_type", "source", "metadata"):
        assert [cell[key] for cell in notebook.cells] == [cell[key] for cell in cells]
    mixed, rich, failed, updated, cleared, _ = code = notebook.cells[1:]
    assert [cell.execution_count for cell in code[:5]] == [1, 2, 3, 4, 5]
    assert shown(mixed) == [
        ("stdout", "é\n"),
        ("display_data", "rich"),
        ("stdout", "after\n"),
        ("execute_result", "42"),
    ]
    [result] = rich.outputs
    assert (result.output_type, result.execution_count) == ("execute_result", 2)
    assert result.data == {"text/plain": "rich", "text/html": "<b>é</b>"}
    assert shown(failed) == [("stderr", "warned\n"), ("error", "ZeroDivisionError")]
    assert shown(updated) == [("display_data", "'new'")]
    assert shown(cleared) == [("stdout", "left\n")]


def test_a_table_and_a_figure_are_in_the_notebook() -> None:
    save("import pandas as pd\ntable = pd.DataFrame({'a': [1, 2]})\ntable", "table.plot();")
    ran = rung("run", "--native=process", "--timeout=300s", "--out", "out", "a.ipynb")
    assert ran.returncode == 0, ran.stderr
    table, figure = (cell.outputs[-1] for cell in load("out/a.ipynb").cells)
    assert (table.output_type, set(table.data)) == ("execute_result", {"text/plain", "text/html"})
    assert figure.output_type == "display_data" and figure.data["image/png"].startswith("iVBOR")


def test_the_input_is_never_replaced_and_one_undo_takes_all_back() -> None:
    save("open('made.txt', 'w').close()")
    before = Path("a.ipynb").read_bytes()
    assert rung("run", "--dir", ".", "--out", ".", "a.ipynb").returncode == 0
    assert load("a.executed.ipynb").cells[0].execution_count == 1
    assert sorted(os.listdir()) == ["a.executed.ipynb", "a.ipynb", "made.txt"]
    assert rung("undo").returncode == 0
    assert (os.listdir(), Path("a.ipynb").read_bytes()) == (["a.ipynb"], before)


def test_a_notebook_that_fails_is_written_as_far_as_it_ran_and_replaces_nothing() -> None:
    save("1", "while True: pass", "3")
    assert rung("run", "--lifetime=3s", "--out", "out", "a.ipynb").returncode == 124
    first, endless, last = load("out/a.ipynb").cells
    assert shown(first) == [("execute_result", "1")]
    assert shown(endless)[-1] == ("error", "Timeout")
    assert (last.outputs, last.execution_count) == ([], None)

    earlier = Path("out/a.ipynb").read_bytes()
    save("1 / 0")
    ran = rung("run", "--out", "out", "a.ipynb")
    assert Path("out/a.ipynb").read_bytes() == earlier
    aside = ran.stderr.partition("what it wrote is in ")[2].strip()
    assert shown(load(f"{aside}/a.ipynb").cells[0]) == [("error", "ZeroDivisionError")]


@pytest.mark.parametrize("minor", [0, 4, 5, None])
def test_a_notebook_as_a_program_wrote_it_on_windows_comes_out_valid(minor: int | None) -> None:
    cells = [
        {"cell_type": "markdown", "source": "é", "outputs": []},
        {"cell_type": "code", "source": " \r\n", "execution_count": 4},
        {"cell_type": "code", "source": ["x = 1\r\n", "x"]},
        {"cell_type": "code", "source": "x += 1\r\nx"},
    ]
    version = {} if minor is None else {"nbformat": 4, "nbformat_minor": minor}
    text = json.dumps({"cells": cells, **version}, indent=2, ensure_ascii=False)
    Path("a.ipynb").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert rung("run", "--out", "out", "a.ipynb").returncode == 0
    code = load("out/a.ipynb").cells[1:]
    assert [cell.execution_count for cell in code] == [None, 1, 2]
    assert shown(code[2]) == [("execute_result", "2")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"cells": []}'.encode("utf-16"), "not UTF-8"),
        (b'{"nbformat": 3, "worksheets": []}', "in format 4"),
        (b'{"cells": [],}', "trailing comma at line 1"),
    ],
    ids=["utf-16", "format-3", "comma"],
)
def test_a_notebook_that_cannot_be_read_is_refused(content: bytes, cause: str) -> None:
    Path("a.ipynb").write_bytes(content)
    ran = rung("run", "--out", "out", "a.ipynb")
    assert ran.returncode == 125 and cause in ran.stderr, ran.stderr


def test_without_out_the_user_is_told_how_to_see_the_values() -> None:
    save("print('printed')", "6 * 7")
    ran = rung("run", "a.ipynb")
    assert ran.stdout == "printed\n" and "--out DIR writes the executed notebook" in ran.stderr
    save("print('printed')")
    assert rung("run", "a.ipynb").stderr == ""
