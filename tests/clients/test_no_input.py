"""Work with no input has `/dev/null`, so that ripgrep searches its folder and not a pipe."""

import os
import subprocess
from pathlib import Path
from typing import Any

import pytest
from test_http import ok
from test_mcp import BINARY, in_loop, over_stdio, works
from test_serve import operator  # noqa: F401

FAST_LINUX = ["--native", "process", "--timeout", "300s"]
FOUND = "hay.txt:needle\n"
SEARCH = "echo needle > hay.txt; rg needle"
PYTHON_SEARCH = f"import subprocess; done = subprocess.run({SEARCH!r}, shell=True)"
NODE_SEARCH = f"void require('child_process').execSync({SEARCH!r}, {{stdio: 'inherit'}})"
DESCRIBE = """
import os, stat
status = os.fstat(0)
print(stat.filemode(status.st_mode)[0], os.path.samestat(status, os.stat("/dev/null")))
print(os.isatty(0), open(0, closefd=False).seekable(), os.read(0, 9))
"""


def rung(command: str, *words: str, typed: str | None = None, data: Path | None = None) -> str:
    return subprocess.run(
        [BINARY, command, *FAST_LINUX, *words],
        stdin=subprocess.DEVNULL if typed is None else None,
        input=typed,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def test_a_command_searches_its_folder_unless_it_has_an_input() -> None:
    assert rung("exec", "sh", "-c", SEARCH) == FOUND
    assert rung("exec", "sh", "-c", SEARCH, typed="a needle\n") == "a needle\n"


@pytest.mark.parametrize("mode", [[], ["--cells"]])
@pytest.mark.parametrize(("language", "code"), [("python", PYTHON_SEARCH), ("js", NODE_SEARCH)])
def test_a_script_or_a_cell_passes_no_pipe_on(mode: list[str], language: str, code: str) -> None:
    assert rung("run", *mode, "--lang", language, "-c", code) == FOUND


@pytest.mark.parametrize("tier", ["wasm", "process"])
def test_the_tiers_agree_on_what_the_input_is(tier: str) -> None:
    words = ["--tier", tier, "-c", DESCRIBE]
    assert rung("run", *words) == "c True\nFalse True b''\n"
    assert rung("run", *words, typed="a") == "p False\nFalse False b'a'\n"


@pytest.mark.parametrize(
    ("language", "search", "read"),
    [
        ("python", PYTHON_SEARCH, "print(input())"),
        ("js", NODE_SEARCH, "console.log(require('fs').readFileSync(0, 'utf8'))"),
    ],
)
def test_an_interpreter_in_a_vm_follows_the_input_of_each_command(
    tmp_path: Path, language: str, search: str, read: str
) -> None:
    def run(code: str, typed: str | None = None) -> str:
        words = [BINARY, "run", "--timeout=300s", "--session=s", "--lang", language, "-c", code]
        env = os.environ | {"RUNG_DATA": str(tmp_path)}
        stdin = subprocess.DEVNULL if typed is None else None
        return subprocess.run(
            words, stdin=stdin, input=typed, env=env, stdout=subprocess.PIPE, text=True
        ).stdout

    assert run(search) == FOUND
    assert run(read, typed="typed") == "typed\n"


@in_loop
async def test_a_models_commands_and_cells_have_no_input() -> None:
    async with over_stdio(*FAST_LINUX) as client:
        assert FOUND.strip() in await works(client, "run_command", command=SEARCH)
        assert FOUND.strip() in await works(client, code=PYTHON_SEARCH)


def test_a_request_without_stdin_has_no_input(operator: Any) -> None:  # noqa: F811
    operator.serve()
    policy = 'native = "process"\ntimeout = "300s"'
    api = operator.client(operator.key("new", "fast", policy=policy).stdout)
    job = {"lang": "bash", "code": SEARCH}
    assert ok(api.post("/v1/run", json=job))["stdout"] == FOUND
    assert ok(api.post("/v1/run", json=job | {"stdin": "a needle\n"}))["stdout"] == "a needle\n"
