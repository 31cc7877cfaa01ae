"""The programs in server/e2b/guest, run in the guest's image at native speed."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent
from typing import Any

import pytest

PROGRAMS = Path(__file__).parents[2] / "server/e2b/guest"
NONCE = "5eed"
MARK = f"\0{NONCE}"
CHART = "application/vnd.rung.chart+json"
# Starts a program in a group of its own and passes lines on to it, except those for itself.
RELAY = """
import os, signal, subprocess, sys
print("begun", file=sys.stderr, flush=True)
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0, process_group=0)
for line in sys.stdin.buffer:
    if line == b"interrupt\\n":
        os.killpg(child.pid, signal.SIGINT)
    elif line.startswith(b"$"):
        subprocess.run(line[1:], shell=True, check=True)
    else:
        child.stdin.write(line)
child.stdin.close()
sys.exit(child.wait())
"""


class Program:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr

    def send(self, line: str) -> None:
        print(line, file=self.stdin, flush=True)

    def answer(self) -> dict[str, Any]:
        texts = []
        for stream in self.stdout, self.stderr:
            text = ""
            while MARK not in (line := stream.readline()):
                assert line, f"the program ended: {text}{self.stderr.read()}"
                text += line
            texts.append((text + line).split(MARK))
        (stdout, answer), (stderr, _) = texts
        return {**json.loads(answer), "stdout": stdout, "stderr": stderr}

    def run(self, code: str, **more: object) -> dict[str, Any]:
        self.send(json.dumps({"code": code, "env": {}, **more}))
        return self.answer()

    def ok(self, code: str, **more: object) -> Any:
        """The value of a cell that must succeed, or else what it printed."""
        answer = self.run(code, **more)
        assert answer["error"] is None, answer
        assert answer["stderr"] == ""
        return answer["value"] or answer["stdout"]

    def interrupt(self, code: str, **more: object) -> None:
        """Interrupts a cell once it has printed `go`."""
        self.send(json.dumps({"code": code, **more}))
        assert self.stdout.readline() == "go\n"
        self.send("interrupt")
        assert self.answer()["error"]["name"] == "KeyboardInterrupt"

    def events(self, command: str) -> list[str]:
        self.send(f"${command}\nsync")
        found = []
        while (event := json.loads(self.stdout.readline())) != {"synced": True}:
            found.append(f"{event['type']} {event['name']}")
        return found


@contextmanager
def start(name: str, *arguments: str, status: int = 0) -> Iterator[Program]:
    rung = [os.environ["RUNG_BINARY"], "exec", "--tier", "process", "--timeout", "60s"]
    interpreter = ["node", "-e"] if name.endswith(".cjs") else ["python3", "-c"]
    program = [*interpreter, (PROGRAMS / name).read_text(), *arguments]
    command = [*rung, "--env", "KEPT=old", "--", "python3", "-c", RELAY, *program]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        started = Program(process)
        # Past what rung says about its set-up.
        assert "begun\n" in started.stderr
        yield started
        started.stdin.close()
        assert process.wait() == status


def test_a_python_context_keeps_its_state_through_errors_and_interrupts() -> None:
    with start("kernel.py", NONCE) as python:
        assert python.ok("import asyncio, os, sys\nx = 41\nx + 1") == "42"
        assert python.ok("!echo {x}\nprint(repr(sys.stdin.read()), end='')") == "41\n''"
        read = "os.getenv('KEPT'), os.getenv('NEW')"
        assert python.ok(read, env={"KEPT": "a", "NEW": "b"}) == "('a', 'b')"
        assert "'a=b'" in python.run("1", env={"NEW": "c", "a=b": ""})["error"]["message"]
        assert python.ok(read) == "('old', None)"
        failed = python.run("1 / 0")
        assert (failed["error"]["name"], failed["stderr"]) == ("ZeroDivisionError", "")
        assert "1 / 0" in failed["error"]["traceback"]
        assert python.run("exit(3)")["error"]["name"] == "SystemExit"
        shown = python.run("from IPython.display import HTML\nHTML('<b>')")
        assert shown["outputs"][0]["text/html"] == "<b>"
        assert python.ok("%%writefile main.py\ny = 7") and python.ok("import main; main.y") == "7"
        python.interrupt("print('go')\nwhile True: pass")
        python.interrupt("print('go')\nawait asyncio.sleep(99)")
        python.send("interrupt")
        assert python.ok("x") == "41"


def test_a_figure_comes_with_its_data() -> None:
    with start("kernel.py", NONCE) as python:
        code = """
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
        answer = python.run(dedent(code))
    small, huge = answer["outputs"]
    line, dots, bars, pie, box = small[CHART]["elements"]
    assert (line["x_scale"], line["y_scale"], line["y_unit"]) == ("datetime", "log", "m/s")
    days = [["2024-01-01T00:00:00", 1], ["2024-01-02T00:00:00", 10]]
    assert line["elements"] == [{"label": "up", "points": days}]
    assert (dots["type"], dots["elements"][0]["points"]) == ("scatter", [[1, 3]])
    assert bars["elements"][1] == {"label": "b", "group": "sold", "value": 2}
    assert pie["elements"][0] == {"label": "no", "angle": 324, "radius": 1}
    assert list(box["elements"][0].values()) == ["1", 1, 2, 3, 4, 4, [50]]
    assert huge[CHART]["type"] == "unknown" and huge["image/png"]
    assert "were cut" in answer["stderr"]


@pytest.mark.parametrize(
    ("program", "seed", "draw"),
    [
        ("kernel.py", "import random; random.seed(1)", "random.random()"),
        ("shell.py", "RANDOM=1", "echo $RANDOM $RANDOM $RANDOM"),
    ],
)
def test_a_context_is_reseeded_in_a_copy_and_only_there(program: str, seed: str, draw: str) -> None:
    with start(program, NONCE, "original") as kernel:
        drawn = []
        for before, after in ("original", "original"), ("original", "copy"), ("copy", "copy"):
            kernel.ok(seed, sandbox=before)
            drawn.append(kernel.ok(draw, sandbox=after))
    assert drawn[0] == drawn[2] != drawn[1]


def test_a_javascript_context_keeps_what_cells_declare() -> None:
    with start("kernel.cjs", NONCE) as node:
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
        assert node.ok(read, env={"KEPT": "a", "NEW": "b"}) == "a b"
        assert node.ok(read) == "old undefined"
        typed = "enum E { A = 4 }\nconst same = <T,>(x: T): T => x\nsame<number>(E.A + await a)"
        assert node.ok(typed, language="typescript") == "9"
        assert node.run("let x: = 1", language="typescript")["error"]["name"] == "SyntaxError"


def test_a_javascript_context_outlives_errors_and_interrupts() -> None:
    with start("kernel.cjs", NONCE) as node:
        error = node.run("let x = 41\nthrow new RangeError('far')")["error"]
        assert (error["name"], error["message"]) == ("RangeError", "far")
        assert "cell-1:2" in error["traceback"]
        assert node.run("let (")["error"]["name"] == "SyntaxError"
        assert "nothing" in node.run("import { nothing } from 'fs'")["error"]["message"]
        assert "late" in node.run("void Promise.reject(new Error('late'))")["stderr"]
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
        node.send("interrupt")
        assert node.ok("turns = 0; await nap(); await nap(); console.log(x, turns)") == "41 0\n"


def test_a_bash_context_keeps_its_state_however_a_cell_ends() -> None:
    with start("shell.py", NONCE) as bash:
        bash.ok("x='a b'; declare -A m=([k]=v); f() { echo \"$x ${m[k]} $PWD $KEPT\"; }; cd /tmp")
        assert bash.ok("cat; printenv KEPT NEW", env={"KEPT": "it's", "NEW": "b"}) == "it's\nb\n"
        for code, status in [
            ("false", 1),
            ("if then", 2),
            ("echo 'open", 2),
            ("exit 7", 7),
            ("set -e; false; echo unreached", 1),
        ]:
            failed = bash.run(code, env={"KEPT": "new"})
            assert failed["error"]["message"].endswith(f"status {status}"), code
            assert failed["stdout"] == ""
            assert bash.ok("f") == "a b v /tmp old\n"
        bash.interrupt("echo go; while :; do :; done", env={"KEPT": "new"})
        bash.interrupt("g() { python3 -uc 'print(\"go\")\nwhile 1: 0'; x=lost; }; g; x=lost")
        assert bash.ok("f; echo ${NEW-unset}") == "a b v /tmp old\nunset\n"
        bash.send("interrupt")
        assert "'a-b'" in bash.run(":", env={"a-b": ""})["error"]["message"]
        assert "lost" in bash.run("exec true")["stderr"]
        assert bash.ok("echo $KEPT ${x-unset}") == "old unset\n"


def test_a_watch_reports_each_kind_of_change() -> None:
    with start("watch.py", "/tmp") as watch:
        assert json.loads(watch.stdout.readline()) == {"ready": True}
        events = watch.events("cd /tmp; echo >a; chmod 600 a; mv a b; rm b; mkdir d; echo >d/x")
        expected = ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]
        assert events == [*expected, "create d"]
    with start("watch.py", "/missing", status=1) as watch:
        assert any("cannot watch /missing: No such file" in line for line in watch.stderr)


def test_a_recursive_watch_follows_new_and_moved_folders() -> None:
    with start("watch.py", "/tmp", "recursive") as watch:
        assert json.loads(watch.stdout.readline()) == {"ready": True}
        events = watch.events("mkdir -p /tmp/a/b; echo >/tmp/a/b/c")
        assert events[:4] == ["create a", "create a/b", "create a/b/c", "write a/b/c"]
        assert watch.events("mv /tmp/a /tmp/z") == ["rename a", "create z"]
        assert watch.events("rm -r /tmp/z/b") == ["remove z/b/c", "remove z/b"]
