"""Installs in a live session, and restarting a context, through each front end."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import wheels
from e2b_code_interpreter import Sandbox  # type: ignore
from test_http import ok
from test_mcp import BINARY, fails, in_loop, over_stdio, works
from test_serve import operator  # noqa: F401

FAST_LINUX = ["--native", "process", "--timeout", "300s"]
FAST_POLICY = 'native = "process"\ntimeout = "300s"'
REASON = "was installed after the interpreter had imported or looked for it"


@pytest.fixture(scope="module")
def index() -> Iterator[dict[str, str]]:
    with wheels.index() as url:
        yield {"RUNG_PIP_INDEX": url}


def run_cells(index: dict[str, str], *cells: str) -> list[dict[str, Any]]:
    script = "".join(f"# %%\n{cell}\n" for cell in cells)
    words = [BINARY, "run", "--cells", "--json", *FAST_LINUX, "-c", script]
    ran = subprocess.run(words, env=os.environ | index, capture_output=True, text=True)
    results = [json.loads(line) for line in ran.stdout.splitlines()]
    assert len(results) == len(cells), ran.stderr
    return results


def test_a_cells_install_is_importable_at_once(index: dict[str, str]) -> None:
    sources = "mkdir /tmp/linked /tmp/mapped; touch /tmp/linked/linked.py /tmp/mapped/mapped.py"
    results = run_cells(
        index,
        f"import os\nos.system({sources!r})",
        "%pip install -q mapped linked seeker\nimport mapped, linked, seeker",
        "seeker.load()",
        "os.system('pip install -q --user plugin')\nseeker.load()",
    )
    assert [result["status"] for result in results] == ["ok", "ok", "error", "ok"], results
    assert results[-1]["value"] == "'plugin'"
    assert [result["hint"] for result in results] == [None] * 4


def test_the_command_names_what_needs_a_restart_and_restarts(index: dict[str, str]) -> None:
    results = run_cells(
        index,
        "%pip install -q versioned==1 seeker\nimport versioned, seeker\nopen('kept', 'w').close()",
        "%pip install -q versioned==2 helper",
        "versioned.VERSION",
        "versioned.ADDED_IN_2",
        "%restart",
        "import os, seeker, versioned\nversioned.VERSION, bool(seeker.helper), os.listdir()",
    )
    first, upgrade, old, failed, restart, new = results
    assert (first["status"], first["hint"]) == ("ok", None), first
    assert upgrade["status"] == "ok"
    assert upgrade["hint"].startswith("helper, versioned were installed after")
    assert "`%restart`" in upgrade["hint"]
    assert (old["value"], old["hint"]) == ("1", None)
    assert failed["hint"] == upgrade["hint"]
    assert (restart["status"], restart["restarted"]) == ("ok", True)
    assert (new["value"], new["hint"], new["restarted"]) == ("(2, True, ['kept'])", None, False)


@pytest.mark.parametrize(
    ("language", "define", "read"),
    [("python", "x = 1", "'x' in dir()"), ("js", "var x = 1", "'x' in globalThis")],
)
def test_the_prompt_and_a_named_session_restart(
    tmp_path: Path, language: str, define: str, read: str
) -> None:
    def rung(*words: str, typed: str = "") -> str:
        words = (BINARY, *words, "--lang", language)
        env = os.environ | {"RUNG_DATA": str(tmp_path)}
        return subprocess.check_output(words, env=env, input=typed, text=True).lower()

    assert rung("repl", typed=f"{define}\n{read}\n%restart\n{read}\n") == "true\nfalse\n"
    for code in (define, "%restart"):
        rung("run", "--session", "s", "-c", code)
    assert rung("repl", "--session", "s", typed=f"{read}\n") == "false\n"


@in_loop
async def test_a_model_is_told_to_restart_and_can(index: dict[str, str]) -> None:
    async with over_stdio(*FAST_LINUX, env=index) as client:
        assert "restart" not in await works(client, "install_packages", pip=["seeker"])
        await works(client, code="var kept = 7", language="js")
        await works(client, code="import seeker; x = 1")
        assert "restart" not in await works(client, "install_packages", pip=["plugin"])
        assert await works(client, code="seeker.load()") == "'plugin'"

        text = await works(client, "install_packages", pip=["helper"])
        assert f"Next: helper {REASON}; call restart_interpreter" in text
        assert "variables are gone" in await works(client, "restart_interpreter")
        assert await works(client, code="import seeker; bool(seeker.helper)") == "True"
        assert "NameError" in await fails(client, code="x")
        assert await works(client, code="kept", language="js") == "7"

        assert "variables are gone" in await works(client, code="%restart")
        assert "NameError" in await fails(client, code="seeker")
        await works(client, "restart_interpreter", language="js")
        assert "ReferenceError" in await fails(client, code="kept", language="js")
        assert "python, js or ts" in await fails(client, "restart_interpreter", language="bash")


def test_a_command_makes_a_package_stale_in_wasm(
    index: dict[str, str],
    operator: Any,  # noqa: F811
) -> None:
    operator.env |= index
    operator.serve()
    api = operator.client(operator.key("new", "fast", policy=FAST_POLICY).stdout)
    session = f"/v1/sessions/{ok(api.post('/v1/sessions'), 201)['id']}"

    def cell(code: str, context: str = "python") -> Any:
        return ok(api.post(f"{session}/run", json={"code": code, "context": context}))

    assert cell("import tabulate")["tier"] == "wasm"
    cell("x = 1", "other")
    install = ok(api.post(f"{session}/commands", json={"command": "pip install tabulate==99"}))
    assert install["exit_code"] == 0, install
    stale = cell("tabulate.__version__ == '99'")
    assert (stale["tier"], stale["value"]) == ("wasm", "False")
    assert stale["hint"].startswith(f"tabulate {REASON}; call the session's `restart`")

    ok(api.post(f"{session}/restart", json={"context": "python"}), 204)
    fresh = cell("import tabulate; tabulate.__version__")
    assert (fresh["value"], fresh["hint"], fresh["restarted"]) == ("'99'", None, False)
    untouched = cell("x", "other")
    assert (untouched["value"], untouched["hint"], untouched["tier"]) == ("1", None, "wasm")


@in_loop
async def test_a_climb_says_that_a_stale_package_changes(index: dict[str, str]) -> None:
    async with over_stdio(*FAST_LINUX, env=index) as client:
        await works(client, code="import tabulate; kept = 42")
        assert REASON in await works(client, "install_packages", pip=["tabulate==99"])
        climbed = await works(client, code="import ctypes; tabulate.__version__, kept")
        assert "('99', 42)" in climbed
        assert "uses what is now installed of tabulate" in climbed
        assert "VM" not in climbed


def test_the_prompt_words_a_restart_and_a_cell_after_a_climb() -> None:
    words = [BINARY, "repl", "-v", *FAST_LINUX]
    typed = "import ctypes\n1\n%restart\n"
    said = subprocess.run(words, input=typed, capture_output=True, text=True).stderr
    summaries = [line for line in said.splitlines() if line.startswith("rung: tier ")]
    assert summaries[1].endswith("the session was already there")
    assert "restarted the interpreter" in said
    assert "has ended" not in said


def test_e2bs_client_is_told_on_stderr(
    index: dict[str, str],
    operator: Any,  # noqa: F811
) -> None:
    operator.env |= index
    operator.serve()
    key = operator.key("new", "fast", policy=FAST_POLICY).stdout.strip().replace("rung_", "e2b_")
    with Sandbox.create(api_key=key, api_url=operator.url, sandbox_url=operator.url) as sandbox:
        read = "import versioned; versioned.VERSION"
        sandbox.commands.run("pip install versioned==1", timeout=300)
        assert sandbox.run_code(read).text == "1"
        sandbox.commands.run("pip install versioned==2", timeout=300)
        [line] = sandbox.run_code(read).logs.stderr
        assert f"versioned {REASON}; call `restart_code_context`" in line

        sandbox.restart_code_context("python")
        ran = sandbox.run_code(read)
        assert (ran.text, ran.logs.stderr) == ("2", [])
