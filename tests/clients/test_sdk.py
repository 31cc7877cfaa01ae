"""The Python SDK, as its wheel installs it, against a running server and against its own."""

import asyncio
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    import rung

ROOT = Path(__file__).parents[2]
CLIMB = "__import__('os').system('perl -e 1')"


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("sdk")
    python, site = [sys.executable, "-m"], folder / "site"
    subprocess.run([*python, "build", "--wheel", "-o", folder, ROOT / "sdk/python"], check=True)
    [wheel] = folder.glob("rung_sandbox-*-py3-none-any.whl")
    install = ["pip", "install", "--no-index", "--no-deps", "--target"]
    subprocess.run([*python, *install, site, wheel], check=True)
    sys.path.insert(0, str(site))
    globals()["rung"] = importlib.import_module("rung")
    return site


@pytest.fixture
def alone(installed: Path) -> dict[str, str]:
    """The variables of a program that knows of no server."""
    known = {"RUNG_URL", "RUNG_API_KEY"}
    return {k: v for k, v in os.environ.items() if k not in known} | {"PYTHONPATH": str(installed)}


@pytest.fixture(params=["served", "private"])
def client(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> "Iterator[rung.Client]":
    served = os.environ["RUNG_URL"]
    if request.param == "private":
        monkeypatch.delenv("RUNG_URL")
    with rung.Client() as client:
        assert (client.url == served) == (request.param == "served")
        yield client


def test_bytes_are_a_wasi_program() -> None:
    # (module (func (export "_start") unreachable))
    module = bytes.fromhex(
        "0061736d0100000001040160000003020100070a01065f737461727400000a05010300000b"
    )
    with rung.Client() as client:
        result = client.run(module)
    assert (result.status, result.exit_code, result.tier) == ("error", 134, "wasm")
    assert result.stderr.startswith("UnreachableCodeReached")


class Tally:
    """A tool that gives how often it has been called."""

    def __init__(self) -> None:
        self.calls: list[str] = []

    def __call__(self, why: str) -> int:
        self.calls.append(why)
        return len(self.calls)


def test_the_wheel_is_what_is_tested_and_is_typed(installed: Path) -> None:
    assert Path(rung.__file__).parent == installed / "rung"
    assert (installed / "rung/py.typed").exists()


def test_runs(client: "rung.Client") -> None:
    result = rung.run("1 + 1")
    assert (result.ok, result.value, result.tier) == (True, "2", "wasm")
    code = """import os, sys
print(sys.argv[1:], input(), os.environ['A'], open('t').read())
open('copy', 'wb').write(open('b', 'rb').read())"""
    files: dict[str, str | bytes] = {"t": "é", "b": b"\xff\0"}
    result = client.run(code, args=["a"], stdin="in", env={"A": "1"}, files=files, collect=True)
    assert result.check().stdout == "['a'] in 1 é\n"
    assert [(it.path, it.content) for it in result.files] == [("copy", b"\xff\0")]
    code = "open('big', 'w').write('x' * 2000); open('small', 'w').write('s')"
    with pytest.raises(rung.Truncated, match="collect 'big' ") as raised:
        client.run(code, collect=True, max_output=1000)
    assert [it.content for it in raised.value.result.files] == [None, b"s"]
    [link] = client.run("import os; os.symlink('t', 'l')", collect=True).files
    assert link.link == "t"
    assert client.run("display({'image/png': b'png'}, raw=True)").images == [b"png"]
    assert client.run("while True: pass", timeout=0.1).status == "timeout"
    with pytest.raises(rung.JobFailed, match="ZeroDivisionError"):
        client.run("1 / 0").check()
    assert "rung_" in client.metrics() and client.is_ready()


def test_output_is_streamed_as_it_comes(client: "rung.Client") -> None:
    out: list[str] = []
    err: list[str] = []
    code = "import sys; print('a\\u2028€' * 50000); print('b', file=sys.stderr)"
    result = client.run(code, on_stdout=out.append, on_stderr=err.append)
    assert "".join(out) == result.stdout == "a\u2028€" * 50000 + "\n" and "".join(err) == "b\n"
    with client.session() as session:
        waits = "import time; print('now', flush=True); time.sleep(999)"
        error = session.run(waits, on_stdout=lambda _: session.interrupt()).error
        assert error and error.name == "KeyboardInterrupt"


def test_sessions_and_their_files(client: "rung.Client") -> None:
    with client.session(metadata={"for": "files"}) as session:
        session.run("x = 1").check()
        session.files.write("a b/c&d", "é")
        assert session.run("x, open('a b/c&d').read()").value == "(1, 'é')"
        assert session.run("import os; os.environ['B']", env={"B": "2"}).value == "'2'"
        session.files.mkdir("e")
        session.files.move("a b/c&d", "e/f")
        assert [(it.name, it.kind) for it in session.files.list()] == [
            ("a b", "folder"),
            ("e", "folder"),
        ]
        info = session.files.stat("e/f")
        assert info.size == 2 and info.modified <= datetime.now(UTC)
        large = os.urandom(3 << 20)
        session.files.write("large", large)
        assert session.files.read("large") == large
        session.files.remove("large")
        assert not session.files.exists("large") and session.files.exists("e")

        [copy] = session.fork()
        with copy:
            assert copy.run("x += 1; x").value == "2"
        assert session.pause().state == "paused"
        with pytest.raises(rung.Paused):
            session.run("x")
        again = client.attach(session.id)
        again.resume()
        assert again.run("x").value == "1"
        session.restart()
        assert not session.run("x").ok and session.files.read_text("e/f") == "é"
        assert [it.metadata for it in client.sessions() if it.id == session.id] == [
            {"for": "files"}
        ]
    assert not {session.id, copy.id} & {it.id for it in client.sessions()}


def test_errors_have_types_and_hints(monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(rung.Unauthorized) as refusal:
        rung.Client(api_key="rung_wrong").run("1")
    assert refusal.value.hint and refusal.value.hint in str(refusal.value)
    with pytest.raises(rung.InvalidRequest, match="timeot"):
        rung.run("1", timeot=1)  # type: ignore[call-arg]
    with pytest.raises(rung.Forbidden):
        rung.run("1", allow_net=["localhost:1"])
    with pytest.raises(rung.NotFound):
        rung.Client().attach("a" * 20)
    with pytest.raises(rung.InvalidRequest, match="pass a dict"):
        rung.run("1", tools=[lambda: 1])
    monkeypatch.delenv("RUNG_API_KEY")
    with pytest.raises(rung.Unauthorized, match="RUNG_API_KEY"):
        rung.Client()


def test_a_429_is_sent_again_when_the_server_says(monkeypatch: pytest.MonkeyPatch) -> None:
    statuses, waits = [429, 429, 200, 429, 429, 503], list[float]()

    class Mock(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status = statuses.pop(0)
            error = {"code": "busy" if status == 429 else "draining", "message": "not now"}
            self.send_response(status)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(json.dumps({"sessions": [], "error": error}).encode())

    monkeypatch.setattr(time, "sleep", waits.append)
    with HTTPServer(("127.0.0.1", 0), Mock) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{mock.server_port}"
        assert rung.Client(url, "key").sessions() == []
        with pytest.raises(rung.Busy):
            rung.Client(url, "key", retries=1).sessions()
        with pytest.raises(rung.ServerError):
            rung.Client(url, "key").sessions()
        mock.shutdown()
    assert len(waits) == 3 and all(7 <= wait < 9 for wait in waits)
    with pytest.raises(rung.Unreachable):
        rung.Client(url, "key").sessions()


def add(a: int, b: int = 0) -> int:
    return a + b


async def double(a: int) -> int:
    await asyncio.sleep(0)
    return a * 2


def test_tools(client: "rung.Client") -> None:
    assert client.run("add(1, b=2), double(4)", tools=[add, double]).value == "(3, 8)"
    tools: rung.Tools = {
        "add": add,
        "a_set": set,
        "nan": lambda: float("nan"),
        "huge": lambda: "a" * (5 << 20),
    }
    with client.session(tools=tools) as session:
        for call, expected in [
            ("add('a', 1)", "TypeError"),
            ("a_set()", "a_set returned cannot be sent: a value is not JSON"),
            ("nan()", "not JSON"),
            ("huge()", "4 MiB"),
        ]:
            result = session.run(f"try: {call}\nexcept ToolError as error: print(error)")
            assert expected in result.check().stdout

        # A caller without the functions can answer by hand.
        def by_hand(event: "rung.Event") -> None:
            if event["type"] == "call":
                [call] = [it for it in client.calls() if it.session == session.id]
                client.answer(call.id, call.args)

        assert client.attach(session.id).run("add(5)", on_event=by_hand).value == "[5]"


def test_the_async_client(client: "rung.Client") -> None:
    async def main() -> None:
        runs = [rung.run_async(f"add(double({n}), 1)", tools=[add, double]) for n in range(4)]
        assert [it.value for it in await asyncio.gather(*runs)] == ["1", "3", "5", "7"]
        assert client.run("double(1)", tools=[double]).value == "2"
        async with rung.AsyncClient() as other, await other.session() as session:
            await session.files.write("a", b"1")
            started = asyncio.Event()
            waits = "import time; x = open('a').read(); print(flush=True); time.sleep(999)"
            cell = asyncio.create_task(session.run(waits, on_stdout=lambda _: started.set()))
            await started.wait()
            cell.cancel()
            assert (await asyncio.wait_for(session.run("x"), 25)).value == "'1'"

    asyncio.run(main())


def test_a_climb_repeats_no_call_of_a_one_shot_job() -> None:
    tally, events = Tally(), list["rung.Event"]()
    code = f"first = tally('wasm'); {CLIMB}; first, tally('vm')"
    result = rung.run(code, tools={"tally": tally}, on_event=events.append).check()
    assert (result.value, result.tier, tally.calls) == ("(1, 2)", "vm", ["wasm", "vm"])
    assert [it["type"] for it in events if it["type"] != "note"] == ["call", "climbed", "call"]


def test_a_session_in_the_vm(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("RUNG_URL")
    tally, asked = Tally(), list["rung.Approval"]()

    def only_once(approval: "rung.Approval") -> bool:
        asked.append(approval)
        return len(asked) == 1

    with rung.session(tools={"tally": tally}, on_approval=only_once) as session:
        session.run("a = tally('earlier'); rest = (n for n in range(3))").check()
        result = session.run(f"b = tally('climbing'); {CLIMB}; a, b, next(rest)").check()
        assert result.moved and result.moved["by"] == "replay"
        assert result.escalation and result.escalation["when"] == "during"
        assert result.value == "(1, 2, 0)" and session.run("tally('vm')").value == "3"
        assert tally.calls == ["earlier", "climbing", "vm"]
        check_commands(session)
        check_ports(session)

        with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as site:
            threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
            port = site.server_port
            curl = "curl -s -o /dev/null -w '%{http_code} ' --noproxy ''"
            line = f"{curl} http://127.0.0.1:{port}; {curl} http://localhost:{port}"
            # 501 is the site's own answer, and 403 the proxy's.
            assert session.exec(line).stdout == "501 403 "
            site.shutdown()
        assert [it.subject for it in asked] == [f"127.0.0.1:{port}", f"localhost:{port}"]


def check_commands(session: "rung.Session") -> None:
    result = session.exec("echo $A; pwd >&2; exit 3", env={"A": "a"}, cwd="/tmp")
    assert (result.stdout, result.stderr, result.exit_code) == ("a\n", "/tmp\n", 3)
    assert (result.tier, result.escalation) == ("wasm", None)
    as_root = session.exec(["id", "-u"], root=True).check()
    assert (as_root.stdout, as_root.tier) == ("0\n", "vm")
    assert session.exec("sleep 999", timeout=0.5).timed_out

    cat = session.start(["cat"], open_stdin=True)
    assert [it.command for it in session.commands() if it.running] == [["cat"]]
    cat.write("hello", close=True)
    assert cat.wait().stdout == "hello" and session.command(cat.pid).wait(position=3).stdout == "lo"
    sleeper = session.start(["sleep", "999"])
    sleeper.signal(signal.SIGTERM)
    assert sleeper.wait().exit_code == 143
    shell = session.start("read; stty size", terminal=(24, 80))
    shell.resize(30, 90)
    shell.write("\n")
    assert "30 90" in shell.wait().stdout

    def ctrl_c(_: str) -> None:
        signal.raise_signal(signal.SIGINT)

    # A shell starts a background job with SIGINT ignored, and Python then leaves it so.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        session.exec("echo; sleep 999", on_stdout=ctrl_c)
    assert session.command(session.commands()[-1].pid).wait().exit_code == 137


def check_ports(session: "rung.Session") -> None:
    code = """import socket, threading
listener = socket.create_server(('127.0.0.1', 8000))
def serve():
    with listener.accept()[0] as peer:
        peer.sendall(b'HTTP/1.0 418 Tea\\r\\n\\r\\n' + peer.recv(9999).split(b'\\r')[0])
threading.Thread(target=serve).start()"""
    session.run(code).check()
    answer = session.request(8000, "/a", params={"b": "c"})
    assert (answer.status_code, answer.text) == (418, "GET /a?b=c HTTP/1.1")


def python(code: str, env: dict[str, str]) -> "subprocess.Popen[str]":
    words, pipe = [sys.executable, "-uc", code], subprocess.PIPE
    return subprocess.Popen(words, env=env, text=True, stdin=pipe, stdout=pipe, process_group=0)


def test_ctrl_c_interrupts_the_cell_and_spares_the_server(alone: dict[str, str]) -> None:
    code = """import rung, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with rung.session(timeout='1h') as session:
    try:
        session.run('import time; x = 5; print(flush=True); time.sleep(9999)', on_stdout=print)
    except KeyboardInterrupt:
        print(session.run('x').value)"""
    with python(code, alone) as program:
        assert program.stdout and program.stdout.readline() == "\n"
        os.killpg(program.pid, signal.SIGINT)
        assert program.stdout.read().split() == ["5"]


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_the_private_server_ends_with_its_owner(alone: dict[str, str], ending: str) -> None:
    code = """import os, rung, sys
session = rung.session()
session.run('x = 1')
if not os.fork():
    print(session.run('x').value, rung.run('2').value)
    sys.exit(sys.stdin.read() or 0)
import signal; signal.signal(signal.SIGUSR1, lambda *_: sys.exit()); signal.pause()"""
    with python(code, alone) as owner:
        assert owner.stdout and owner.stdout.readline() == "1 2\n"
        children = Path(f"/proc/{owner.pid}/task/{owner.pid}/children").read_text().split()
        [pid] = [it for it in children if b"--private" in Path(f"/proc/{it}/cmdline").read_bytes()]
        server = os.pidfd_open(int(pid))
        # The forked child lives on until the block closes its input.
        owner.send_signal(signal.SIGKILL if ending == "kill" else signal.SIGUSR1)
        assert select.select([server], [], [], 120)[0]
        os.close(server)


def test_a_missing_program_is_named(alone: dict[str, str]) -> None:
    code = "import rung\ntry: rung.run('1')\nexcept rung.Unreachable as error: print(error)"
    for binary, expected in [("/no/rung", "cannot start /no/rung"), ("false", "did not start")]:
        assert expected in python(code, alone | {"RUNG_BINARY": binary}).communicate()[0]


def test_the_example(alone: dict[str, str]) -> None:
    example = [sys.executable, str(ROOT / "examples/agent_loop.py")]
    output = subprocess.run(
        example, env=alone, text=True, stdout=subprocess.PIPE, check=True
    ).stdout
    assert "ToolError" in output and "The refunds come to 140." in output
    assert output.endswith("The host refunded A-102, A-103.\n")


def test_a_session_keeps_its_language_across_a_pause() -> None:
    with rung.Client() as client, client.session(lang="ts", tier="wasm") as session:
        session.run("const a: number = 6")
        session.pause()
        session.resume()
        assert session.run("a * Number(process.env.B)", env={"B": "7"}).value == "42"


def test_interpreters_stay_in_wasm_beside_a_command() -> None:
    with rung.Client() as client, client.session() as session:
        session.run("n = 1; open('a', 'w').write('python')").check()
        assert "git version" in session.exec("git --version; echo -n ' bash' >> a").check().stdout
        code = "const m = 2; require('fs').appendFileSync('a', ' js')"
        session.run(code, lang="js").check()
        result = session.run("n, open('a').read()")
        assert (result.value, result.tier) == ("(1, 'python bash js')", "wasm") and result.id
        tiers = {context.id: context.tier for context in session.info().contexts or []}
        assert tiers == {"python": "wasm", "javascript": "wasm"}
        session.restart("python")
        assert not session.run("n").ok and session.run("m", lang="js").value == "2"
        session.remove_context("javascript")
        assert [context.id for context in session.info().contexts or []] == ["python"]
        with pytest.raises(rung.NotFound) as refusal:
            session.files.read("absent")
        assert refusal.value.errno == 2 and refusal.value.request_id
