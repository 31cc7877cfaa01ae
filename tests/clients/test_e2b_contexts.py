"""What each language's contexts keep, through E2B's published Python SDK."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import httpx
import pytest
from e2b_code_interpreter import Sandbox  # type: ignore
from test_e2b import SLOW, URL, context_tiers, tier, to


class Context:
    """One context, with cells sent as the SDK sends them."""

    def __init__(self, sandbox: Sandbox, language: str, cwd: str | None = None) -> None:
        self.sandbox = sandbox
        self.context = sandbox.create_code_context(cwd=cwd, language=language)

    def run(self, code: str, env: dict[str, str] | None = None) -> Any:
        return self.sandbox.run_code(code, context=self.context, envs=env, timeout=SLOW)

    def ok(self, code: str, env: dict[str, str] | None = None) -> str:
        """Returns the value of a cell that must succeed, or else what it printed."""
        ran = self.run(code, env)
        assert ran.error is None, ran.error
        assert ran.logs.stderr == []
        return ran.text or "".join(ran.logs.stdout)

    @contextmanager
    def lines(self, code: str, env: dict[str, str] | None = None) -> Iterator[Iterator[Any]]:
        """Starts a cell and yields its answer's lines, once the cell has printed `go`."""
        token = {"X-Access-Token": str(self.sandbox._envd_access_token)}
        request = {"code": code, "context_id": self.context.id, "env_vars": env}
        headers = to(self.sandbox, 49999) | token
        with httpx.stream(
            "POST", f"{URL}/execute", headers=headers, json=request, timeout=SLOW
        ) as answer:
            lines = map(json.loads, answer.iter_lines())
            assert next(line["text"] for line in lines if line["type"] == "stdout") == "go\n"
            yield lines

    def interrupt(self, code: str, env: dict[str, str] | None = None) -> None:
        """Hangs up on a cell that has printed `go`. The next cell runs only if that ends it."""
        with self.lines(code, env):
            pass


@pytest.fixture(scope="module")
def sandbox() -> Iterator[Sandbox]:
    with Sandbox.create(timeout=3 * SLOW, request_timeout=SLOW, envs={"KEPT": "old"}) as made:
        yield made


@contextmanager
def start(sandbox: Sandbox, language: str, cwd: str | None = None) -> Iterator[Context]:
    context = Context(sandbox, language, cwd)
    try:
        yield context
    finally:
        sandbox.remove_code_context(context.context)


def test_contexts_of_every_language_need_no_vm() -> None:
    with Sandbox.create(timeout=SLOW, request_timeout=SLOW) as fresh:
        with start(fresh, "python", "/tmp") as python, start(fresh, "typescript") as typed:
            fresh.run_code("own = 'default'", timeout=SLOW)
            assert python.ok("import os; 'own' in dir(), os.getcwd()") == "(False, '/tmp')"
            assert typed.ok("const own: number = 6; own * 7") == "42"
            assert fresh.run_code("typeof own", language="js").text == "undefined"
            fresh.restart_code_context(typed.context)
            assert typed.ok("typeof own") == "undefined"
            assert fresh.run_code("own").text == "default"
        with start(fresh, "bash", "/tmp") as bash:
            bash.ok("own=$PWD; cd")
            assert bash.ok("echo $own $PWD") == "/tmp /home/user\n"
        assert tier(fresh) == "wasm"
        assert context_tiers(fresh) == {"python": "wasm", "javascript": "wasm"}


def test_a_python_context_keeps_its_state_through_errors_and_interrupts(sandbox: Sandbox) -> None:
    with start(sandbox, "python") as python:
        assert python.ok("import asyncio, os, sys\nx = 41\nx + 1") == "42"
        assert python.ok("!echo {x}\nprint(repr(sys.stdin.read()), end='')") == "41\n''"
        read = "os.getenv('KEPT'), os.getenv('NEW')"
        assert python.ok(read, {"KEPT": "a", "NEW": "b"}) == "('a', 'b')"
        assert "a=b" in python.run("1", {"NEW": "c", "a=b": ""}).error.value
        assert python.ok(read) == "('old', None)"
        failed = python.run("1 / 0")
        assert (failed.error.name, failed.logs.stderr) == ("ZeroDivisionError", [])
        assert "1 / 0" in failed.error.traceback
        assert python.run("exit(3)").error.name == "SystemExit"
        assert python.run("from IPython.display import HTML\nHTML('<b>')").results[0].html == "<b>"
        assert python.ok("%%writefile main.py\ny = 7") and python.ok("import main; main.y") == "7"
        python.interrupt("print('go')\nwhile True: pass")
        python.interrupt("print('go')\nawait asyncio.sleep(3000)")
        assert python.ok("x") == "41"


def test_a_figure_comes_with_its_data(sandbox: Sandbox) -> None:
    code = """
        print("go")
        import datetime, matplotlib.pyplot as plt
        figure, (line, dots, bars, pie, box) = plt.subplots(1, 5)
        line.plot([datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)], [1, 10], label="up")
        line.set(ylabel="Speed (m/s)", yscale="log")
        dots.scatter([1, 2], [3, float("nan")])
        bars.barh(["a", "b"], [1, 2], label="sold")
        pie.pie([9, 1], labels=["no", "yes"])
        box.boxplot([[1, 2, 3, 4, 50]])
        plt.figure().gca().plot(range(60_000));
    """
    with start(sandbox, "python") as python, python.lines(code) as lines:
        answer = list(lines)
    small, huge = (line for line in answer if line["type"] == "result")
    line, dots, bars, pie, box = small["chart"]["elements"]
    assert (line["x_scale"], line["y_scale"], line["y_unit"]) == ("datetime", "log", "m/s")
    days = [["2024-01-01T00:00:00", 1], ["2024-01-02T00:00:00", 10]]
    assert line["elements"] == [{"label": "up", "points": days}]
    assert (dots["type"], dots["elements"][0]["points"]) == ("scatter", [[1, 3]])
    assert bars["elements"][1] == {"label": "b", "group": "sold", "value": 2}
    assert pie["elements"][0] == {"label": "no", "angle": 324, "radius": 1}
    assert box["elements"][0] == {
        "label": "1",
        "min": 1,
        "first_quartile": 2,
        "median": 3,
        "third_quartile": 4,
        "max": 4,
        "outliers": [50],
    }
    assert huge["chart"]["type"] == "unknown" and huge["png"]
    assert any("were cut" in line["text"] for line in answer if line["type"] == "stderr")


@pytest.mark.parametrize(
    ("language", "seed", "draw"),
    [
        ("python", "import random; random.seed(1)", "random.random()"),
        ("bash", "RANDOM=1", "echo $RANDOM $RANDOM $RANDOM"),
    ],
)
def test_a_context_is_reseeded_in_a_fork_and_only_there(
    sandbox: Sandbox, language: str, seed: str, draw: str
) -> None:
    with start(sandbox, language) as context:
        context.ok(seed)
        seeded = context.ok(draw)
        context.ok(seed)
        [fork] = sandbox.fork(timeout=SLOW, request_timeout=SLOW)
        assert isinstance(fork, Sandbox), fork
        assert context.ok(draw) == seeded
        with fork:
            context.sandbox = fork
            assert context.ok(draw) != seeded
            context.ok(seed)
            assert context.ok(draw) == seeded


def test_a_javascript_context_keeps_what_cells_declare(sandbox: Sandbox) -> None:
    with start(sandbox, "javascript") as node:
        cells = [
            ("let a = 1; const { b, c: [d = 4] } = { b: 2, c: [] }; a + b + d", "7"),
            ("const a = await Promise.resolve(5); let b; [a, b]", "[ 5, undefined ]"),
            ("class K { n = f() }; function f() { return g() }; function g() { return 1 }", ""),
            ("function g() { return 2 }\nnew K().n", "2"),
            ("for (var i = 0; i < 3; i++) { let hidden }\nfor (var j of [8]);", ""),
            ("`${i} ${j} ${typeof hidden}` // a comment", "3 8 undefined"),
            ("import path, { sep as s } from 'path'\nimport * as os from 'node:os'", ""),
            ("path.join(s, 'x') + os.EOL + (await import('path')).sep", "/x\n/"),
            ("const fs = require('fs'), JSON = 0; fs.readFileSync(0).length", "0"),
            ("export const crypto = 3; Promise.resolve({ crypto })", "{ crypto: 3 }"),
            ("for await (const n of [1, 2]) console.log(n)", "1\n2\n"),
            ("{ a: 1, b: 2 }", "{ a: 1, b: 2 }"),
            ("console.log('x'.repeat(200000))", "x" * 200000 + "\n"),
        ]
        for code, expected in cells:
            assert node.ok(code) == expected, code
        read = "`${process.env.KEPT} ${process.env.NEW}`"
        assert node.ok(read, {"KEPT": "a", "NEW": "b"}) == "a b"
        assert node.ok(read) == "old undefined"
    with start(sandbox, "typescript") as node:
        node.ok("const a = Promise.resolve(5)")
        typed = "enum E { A = 4 }\nconst same = <T,>(x: T): T => x\nsame<number>(E.A + await a)"
        assert node.ok(typed) == "9"
        assert node.run("let x: = 1").error.name == "SyntaxError"


@pytest.mark.parametrize("first", ["", "child_process.execSync('perl -e 1');"], ids=["wasm", "vm"])
def test_a_javascript_context_outlives_errors_and_interrupts(sandbox: Sandbox, first: str) -> None:
    with start(sandbox, "javascript") as node:
        failed = node.run(f"{first}let x = 41\nthrow new RangeError('far')")
        assert (failed.error.name, failed.error.value) == ("RangeError", "far")
        assert "<cell 1>:2" in failed.error.traceback and failed.logs.stderr == []
        assert node.run("let (").error.name == "SyntaxError"
        assert "nothing" in node.run("import { nothing } from 'fs'").error.value
        late = node.run("void Promise.reject(new Error('late'))")
        assert late.error is None and "late" in "".join(late.logs.stderr)
        node.ok("const go = () => console.log('go'), nap = () => new Promise(r => setTimeout(r))")
        for code in (
            "go(); for (;;) process.stdout.write('')",
            "go(); await new Promise(() => {})",
            "await nap(); go(); for (;;);",
            "go(); for (;;) await null",
            "await new Promise(() => setTimeout(() => { go(); for (;;); }))",
            "let turns = 0; go(); for (;;) { await nap(); turns++ }",
        ):
            node.interrupt(code)
        assert node.ok("turns = 0; await nap(); await nap(); console.log(x, turns)") == "41 0\n"


def test_a_timer_does_not_hold_its_cell_and_lives_on(sandbox: Sandbox) -> None:
    with start(sandbox, "javascript") as node:
        node.ok("let onTick = () => {}; void setInterval(() => onTick('tick'), 10)")
        assert node.ok("await new Promise((resolve) => (onTick = resolve))") == "tick"


def test_a_bash_context_keeps_its_state_however_a_cell_ends(sandbox: Sandbox) -> None:
    with start(sandbox, "bash") as bash:
        bash.ok("x='a b'; declare -A m=([k]=v); f() { echo \"$x ${m[k]} $PWD $KEPT\"; }; cd /tmp")
        assert bash.ok("cat; printenv KEPT NEW", {"KEPT": "it's", "NEW": "b"}) == "it's\nb\n"
        for code, status in [
            ("false", 1),
            ("if then", 2),
            ("echo 'open", 2),
            ("exit 7", 7),
            ("set -e; false; echo unreached", 1),
        ]:
            failed = bash.run(code, {"KEPT": "new"})
            assert failed.error.name == "ExitStatus", code
            assert failed.error.value.endswith(f"status {status}"), code
            assert failed.logs.stdout == []
            assert bash.ok("f") == "a b v /tmp old\n"
        bash.interrupt("echo go; while :; do :; done", {"KEPT": "new"})
        bash.interrupt("g() { python3 -uc 'print(\"go\")\nwhile 1: 0'; x=lost; }; g; x=lost")
        assert bash.ok("f; echo ${NEW-unset}") == "a b v /tmp old\nunset\n"
        assert "a-b" in bash.run(":", {"a-b": ""}).error.value
        assert "lost" in "".join(bash.run("exec true").logs.stderr)
        assert bash.ok("echo $KEPT ${x-unset}") == "old unset\n"


def test_a_cell_in_the_vm_does_not_hold_up_another_context(sandbox: Sandbox) -> None:
    with start(sandbox, "bash") as bash, start(sandbox, "python") as python:
        with bash.lines("echo go; until [ -e flag ]; do sleep 0.1; done; rm flag") as lines:
            python.ok("open('flag', 'w').close()")
            kinds = [line["type"] for line in lines if line["type"] != "keepalive"]
        assert kinds == ["end_of_execution"]


def test_a_restart_ends_only_its_own_context_and_its_cell(sandbox: Sandbox) -> None:
    with start(sandbox, "bash") as busy, start(sandbox, "bash") as other:
        busy.ok("x=1")
        other.ok("x=2")
        with busy.lines("echo go; sleep 3000") as lines, ThreadPoolExecutor() as pool:
            rest = pool.submit(list, lines)
            sandbox.restart_code_context(busy.context)
            assert "error" in [line["type"] for line in rest.result()]
        assert (busy.ok("echo ${x-unset}"), other.ok("echo $x")) == ("unset\n", "2\n")


def test_a_pause_waits_for_a_short_cell_and_keeps_its_variables(sandbox: Sandbox) -> None:
    with start(sandbox, "bash") as bash:
        with bash.lines("echo go; sleep 1; x=1; echo done") as lines:
            sandbox.pause()
            assert [line["text"] for line in lines if "text" in line] == ["done\n"]
        sandbox.connect(timeout=3 * SLOW)
        assert bash.ok("echo $x") == "1\n"


def test_a_long_cell_goes_on_through_a_fork_and_a_pause(sandbox: Sandbox) -> None:
    waiting = "echo go; until [ -e ready ]; do sleep 0.2; done; rm ready; x=$((x + 1)); echo done"
    with start(sandbox, "bash") as bash:
        with bash.lines(waiting) as lines:
            [fork] = sandbox.fork(timeout=SLOW, request_timeout=SLOW)
            assert isinstance(fork, Sandbox), fork
            sandbox.files.write("ready", "")
            assert [line["text"] for line in lines if "text" in line] == ["done\n"]
        with fork:
            fork.files.write("ready", "")
            ran = fork.run_code("echo $x", context=bash.context, timeout=SLOW)
            assert "".join(ran.logs.stdout) == "done\n1\n"

        with bash.lines(waiting):
            sandbox.pause()
        sandbox.connect(timeout=3 * SLOW)
        sandbox.files.write("ready", "")
        assert bash.ok("echo $x") == "done\n2\n"


def test_a_cell_fails_if_the_saved_one_before_it_ends_the_interpreter(sandbox: Sandbox) -> None:
    leaving = "import os, time\nprint('go', flush=True)\n"
    leaving += "while not os.path.exists('leave'): time.sleep(0.2)\nos._exit(0)"
    with start(sandbox, "python") as python:
        python.ok("import socket")
        with python.lines(leaving):
            sandbox.pause()
        sandbox.connect(timeout=3 * SLOW)
        sandbox.files.write("leave", "")
        skipped = python.run("print('ran')")
        assert skipped.error and not skipped.logs.stdout, skipped
        assert "this cell did not run" in "".join(skipped.logs.stderr)


def test_a_restart_or_removal_does_not_wait_for_another_contexts_cell_in_wasm() -> None:
    with Sandbox.create(timeout=SLOW, request_timeout=SLOW) as fresh:
        busy, restarted, removed = (Context(fresh, "python") for _ in range(3))
        for context in restarted, removed:
            context.ok("x = 1")
        with busy.lines("import time; print('go', flush=True); time.sleep(3000)"):
            fresh.restart_code_context(restarted.context)
            fresh.remove_code_context(removed.context)
        assert restarted.ok("'x' in dir()") == "False"
        assert context_tiers(fresh).keys() == {busy.context.id, restarted.context.id}


def test_a_context_starts_in_its_folder_as_the_user_who_can_enter_it(sandbox: Sandbox) -> None:
    folder = f"/home/user/later-{os.getpid()}"
    with start(sandbox, "python", folder) as python:
        assert folder in python.run("1").error.value
        sandbox.files.make_dir(folder)
        assert python.ok("import os; os.getcwd()") == folder
    with start(sandbox, "bash", "/root") as bash:
        assert bash.ok("echo $(whoami) $HOME $PWD") == "root /root /root\n"
