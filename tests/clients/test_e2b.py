"""E2B's published Python SDKs, against a running `rung serve`."""

import asyncio
import gzip
import io
import os
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    FileNotFoundException,
    FilesystemEventType,
    PtySize,
    SandboxException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from e2b_code_interpreter import AsyncSandbox, Sandbox  # type: ignore

URL = os.environ["E2B_API_URL"]
KEY = {"Authorization": f"Bearer {os.environ['E2B_API_KEY']}"}
# Seconds, for what may have to start an emulated VM.
SLOW = 600


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    with Sandbox.create(timeout=SLOW, request_timeout=SLOW) as made:
        yield made


@pytest.fixture(scope="module")
def vm() -> Iterator[Sandbox]:
    options: dict[str, Any] = {"envs": {"OWN": "1"}, "network": {"allow_public_traffic": False}}
    with Sandbox.create(timeout=3 * SLOW, request_timeout=SLOW, **options) as made:
        made.run_code("kept = 41", timeout=SLOW)
        made.commands.run("perl -e 1", timeout=SLOW)
        yield made


def tier(sandbox: Sandbox) -> object:
    return httpx.get(f"{URL}/v1/sessions/{sandbox.sandbox_id}", headers=KEY).json()["tier"]


def context_tiers(sandbox: Sandbox) -> dict[str, str]:
    session = httpx.get(f"{URL}/v1/sessions/{sandbox.sandbox_id}", headers=KEY).json()
    return {context["id"]: context["tier"] for context in session["contexts"]}


def to(sandbox: Sandbox, port: int) -> dict[str, str]:
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)}


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + SLOW
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_example_runs() -> None:
    example = Path(__file__).parents[2] / "examples/from_e2b.py"
    assert subprocess.check_output([sys.executable, example], text=True) == "total: 200\n"


def test_cells_and_uploads_stay_in_wasm(sandbox: Sandbox) -> None:
    sandbox.files.write("data/in.txt", "é")
    code = """
        import os, sys
        print(open("/home/user/data/in.txt").read(), os.environ["ONCE"])
        print("careful", file=sys.stderr)
        os.getcwd()
    """
    first = sandbox.run_code(code, envs={"ONCE": "x"})
    assert (first.logs.stdout, first.logs.stderr) == (["é x\n"], ["careful\n"])
    assert (first.text, first.error, first.execution_count) == ("/home/user", None, 1)

    failed = sandbox.run_code("os.environ['ONCE']")
    error = failed.error
    assert error and (error.name, error.value) == ("KeyError", "'ONCE'")
    assert "Traceback" in error.traceback and failed.logs.stderr == []
    rich = sandbox.run_code("class A:\n def _repr_html_(self): return '<b>'\ndisplay(1)\nA()")
    shown = [(result.html, result.is_main_result) for result in rich.results]
    assert shown == [(None, False), ("<b>", True)]

    sandbox.restart_code_context(sandbox.list_code_contexts()[0])
    assert sandbox.run_code("'A' in dir()").text == "False"
    assert sandbox.commands.list() == []
    assert tier(sandbox) == "wasm"


def test_commands_with_the_shells_programs_stay_in_wasm(sandbox: Sandbox) -> None:
    sandbox.files.write("/tmp/in", "b\na\n")
    line = "sort /tmp/in | tee ~/out; echo $A $PWD"
    assert sandbox.commands.run(line, envs={"A": "1"}, cwd="/tmp").stdout == "a\nb\n1 /tmp\n"
    assert sandbox.commands.run("cat out", background=True).wait().stdout == "a\nb\n"
    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("python3 -c 'exit(\"no\")'")
    assert (failed.value.exit_code, failed.value.stderr) == (1, "no\n")
    assert tier(sandbox) == "wasm"


def test_hanging_up_interrupts_a_cell(sandbox: Sandbox) -> None:
    sandbox.run_code("import time; kept = 1")
    with pytest.raises(TimeoutException):
        sandbox.run_code("time.sleep(3000)", timeout=1)
    assert sandbox.run_code("kept").text == "1"


def test_files_of_every_size_and_encoding_come_back_whole(sandbox: Sandbox) -> None:
    files, large = sandbox.files, os.urandom(1 << 20) + bytes(2 << 20)
    files.write_files([{"path": "a/empty", "data": ""}, {"path": "a/b/é", "data": large}])
    files.write("packed", io.BytesIO(large), gzip=True)
    assert files.read("a/empty") == ""
    assert files.read("a/b/é", format="bytes", gzip=True) == large
    assert files.read("packed", format="bytes") == large
    assert [entry.name for entry in files.list("a", depth=2)] == ["b", "é", "empty"]
    assert [files.make_dir("c"), files.make_dir("c")] == [True, False]
    files.remove("a")
    with pytest.raises(FileNotFoundException):
        files.read("a/empty")
    assert tier(sandbox) == "wasm"


def test_metadata_follows_its_file_and_no_other(sandbox: Sandbox) -> None:
    sandbox.files.write("a/file", "one", metadata={"by": "me"})
    sandbox.files.rename("a", "b")
    assert sandbox.files.get_info("b/file").metadata == {"by": "me"}
    sandbox.run_code("import pathlib; pathlib.Path('b/file').write_text('another')")
    assert sandbox.files.get_info("b/file").metadata is None


def test_a_signed_url_allows_only_what_was_signed(sandbox: Sandbox) -> None:
    assert httpx.post(sandbox.upload_url("a"), files={"file": b"text"}).status_code == 200
    url = sandbox.download_url("a", use_signature_expiration=SLOW)
    assert httpx.get(url).text == "text"
    assert httpx.get(url.replace("path=a", "path=b")).status_code == 401
    assert httpx.post(url, content=b"other").status_code == 401
    assert httpx.get(sandbox.download_url("a", use_signature_expiration=-9)).status_code == 401


def test_a_sandbox_takes_only_its_own_tokens(sandbox: Sandbox) -> None:
    (fork,) = sandbox.fork()
    assert isinstance(fork, Sandbox)
    with fork:
        others = {
            "X-Access-Token": str(fork._envd_access_token),
            "E2B-Traffic-Access-Token": str(fork.traffic_access_token),
        }
        for tokens in ({}, others):
            for port, path in ((49983, "/files?path=a"), (49999, "/contexts")):
                assert httpx.get(URL + path, headers=to(sandbox, port) | tokens).status_code == 401
    traffic = to(sandbox, 49999) | {"E2B-Traffic-Access-Token": str(sandbox.traffic_access_token)}
    assert httpx.post(f"{URL}/execute", headers=traffic, json={"code": "1"}).status_code == 401
    with pytest.raises(AuthenticationException):
        Sandbox.connect(sandbox.sandbox_id, api_key="e2b_" + "0" * 40)


def test_a_bad_upload_is_refused(sandbox: Sandbox) -> None:
    envd = to(sandbox, 49983) | {"X-Access-Token": str(sandbox._envd_access_token)}
    for headers, body, cause in (
        ({"Content-Encoding": "gzip"}, gzip.compress(b"text")[:-4], "gzip"),
        ({"Content-Type": "multipart/form-data; boundary=x"}, b"--x\r\nno end", "form"),
    ):
        answer = httpx.post(f"{URL}/files?path=a", headers=envd | headers, content=body)
        assert answer.status_code == 400 and cause in answer.json()["message"]
    assert not sandbox.files.exists("a")


def test_what_is_not_supported_says_so(sandbox: Sandbox) -> None:
    attempts: list[tuple[Callable[[], object], str]] = [
        (lambda: sandbox.run_code("1", language="r"), "does not support the language"),
        (lambda: Sandbox.create(volume_mounts={"/data": "a"}), "does not support volumes"),
        (lambda: Sandbox.create("no-such-template"), "no-such-template"),
        (lambda: Sandbox.create(network={"allow_out": ["example.com"]}), "example.com"),
        (lambda: sandbox.update_network({"allow_out": ["example.com"]}), "does not support"),
    ]
    for attempt, cause in attempts:
        with pytest.raises(SandboxException, match=cause):
            attempt()


def test_lists_are_filtered_and_paged() -> None:
    metadata = {"a b&": f"{uuid.uuid4()} =%é"}
    with Sandbox.create(metadata=metadata) as old, Sandbox.create(metadata=metadata) as new:
        old.pause()
        pages = Sandbox.list(SandboxQuery(metadata=metadata), limit=1)
        found = [[info.sandbox_id for info in pages.next_items()] for _ in range(2)]
        assert (found, pages.has_next) == ([[new.sandbox_id], [old.sandbox_id]], False)
        paused = Sandbox.list(SandboxQuery(metadata=metadata, state=[SandboxState.PAUSED]))
        assert [info.sandbox_id for info in paused.next_items()] == [old.sandbox_id]


def test_state_outlasts_a_pause_and_goes_into_a_snapshot(sandbox: Sandbox) -> None:
    sandbox.run_code("import os; kept = 1")
    sandbox.files.write("file", "text")
    snapshot = sandbox.create_snapshot(name=f"name-{uuid.uuid4()}")
    with Sandbox.create(snapshot.names[0], envs={"NEW": "2"}) as copy:
        assert copy.run_code("kept, os.environ['NEW']").text == "(1, '2')"
    assert [Sandbox.delete_snapshot(snapshot.snapshot_id) for _ in range(2)] == [True, False]

    assert [sandbox.pause(), sandbox.pause(), sandbox.is_running()] == [True, False, False]
    assert sandbox.connect().run_code("kept").text == "1"
    assert sandbox.get_metrics()[-1].mem_used > 0
    sandbox.pause(keep_memory=False)
    assert sandbox.connect().run_code("'kept' in dir(), open('file').read()").text == (
        "(False, 'text')"
    )


def test_the_timeout_kills_or_pauses(sandbox: Sandbox) -> None:
    sandbox.set_timeout(0)
    wait_until(lambda: not sandbox.is_running())
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sleeper:
        sleeper.run_code("kept = 1")
        sleeper.set_timeout(0)
        wait_until(lambda: sleeper.get_info().state == SandboxState.PAUSED)
        assert sleeper.run_code("kept").text == "1"


def test_a_cell_learns_that_its_sandbox_was_killed() -> None:
    async def run() -> None:
        sandbox = await AsyncSandbox.create()
        code = "import time; print(flush=True); time.sleep(3000)"
        await sandbox.run_code(code, on_stdout=lambda _: sandbox.kill())

    with pytest.raises(TimeoutException, match="killed"):
        asyncio.run(run())


def test_a_command_leaves_python_and_javascript_in_wasm(sandbox: Sandbox) -> None:
    sandbox.run_code("kept = 41; open('from-python', 'w').write('p')", timeout=SLOW)
    line = "git --version; cat from-python; printf c >from-command"
    assert re.fullmatch(r"git version \S+\np", sandbox.commands.run(line, timeout=SLOW).stdout)
    js = """
        const seen = ["from-python", "from-command"].map((name) => fs.readFileSync(name, "utf8"));
        fs.writeFileSync("from-js", "j");
        seen.join("")
    """
    assert sandbox.run_code(js, language="js", timeout=SLOW).text == "pc"
    python = "kept + 1, open('from-command').read(), open('from-js').read()"
    assert sandbox.run_code(python).text == "(42, 'c', 'j')"
    assert sandbox.run_code("seen.length", language="js").text == "2"
    assert sandbox.commands.run("cat from-js").stdout == "j"
    assert context_tiers(sandbox) == {"python": "wasm", "javascript": "wasm"}


def test_a_cell_sees_what_a_command_did_and_a_watcher_sees_the_cell(sandbox: Sandbox) -> None:
    second = sandbox.create_code_context()
    sandbox.run_code("kept = 1", timeout=SLOW)
    sandbox.run_code("kept = 2", context=second)
    site = "$(python3 -c 'import site; print(site.getsitepackages()[0])')"
    sandbox.commands.run(f"echo 'value = 40' >{site}/installed.py", user="root", timeout=SLOW)
    code = "import installed; installed.value + kept"
    assert sandbox.run_code(code, context=second, timeout=SLOW).text == "42"
    sandbox.files.write("uploaded", "text")
    assert sandbox.run_code("open('uploaded').read()").text == "text"
    assert context_tiers(sandbox) == {"python": "wasm", second.id: "vm"}

    watcher = sandbox.files.watch_dir(".")
    assert sandbox.run_code("open('made', 'w').close(); kept", timeout=SLOW).text == "1"
    assert "made" in [event.name for event in watcher.get_new_events()]


def test_an_error_has_a_request_id_and_a_hint_in_the_sdks_terms() -> None:
    answer = httpx.post(f"{URL}/sandboxes", headers=KEY, json={"cpuCount": 0})
    assert answer.status_code == 400 and answer.headers["rung-request-id"]
    assert "`cpuCount`" in answer.json()["message"] and "--" not in answer.json()["message"]


def test_commands_start_the_vm_and_keep_the_python_state(vm: Sandbox) -> None:
    assert (tier(vm), vm.run_code("kept + 1").text) == ("vm", "42")
    assert vm.commands.run("echo $OWN $A $PWD", envs={"A": "2"}).stdout == "1 2 /home/user\n"
    assert vm.commands.run("whoami", user="root").stdout == "root\n"
    with pytest.raises(CommandExitException) as failed:
        vm.commands.run("echo no >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "no\n")

    cat = vm.commands.run("cat", background=True, stdin=True)
    assert cat.pid in [process.pid for process in vm.commands.list()]
    cat.send_stdin("")
    cat.send_stdin("a")
    vm.commands.stream_input(cat.pid, ["b", "c"])
    cat.close_stdin()
    assert cat.wait().stdout == "abc"
    assert not vm.commands.kill(cat.pid)


def test_a_terminal_has_a_size(vm: Sandbox) -> None:
    terminal, shown = vm.pty.create(PtySize(rows=24, cols=80)), bytearray()
    vm.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    vm.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.extend)
    assert b"30 100" in shown


def test_a_watcher_gives_each_event_once(vm: Sandbox) -> None:
    vm.files.make_dir("watched/below")
    watcher = vm.files.watch_dir("watched", recursive=True)
    vm.files.write("watched/below/file", "text")
    vm.files.write("watched/below/file", "more")
    events = [(event.type, event.name) for event in watcher.get_new_events()]
    kinds = FilesystemEventType.CREATE, FilesystemEventType.WRITE, FilesystemEventType.WRITE
    assert events == [(kind, "below/file") for kind in kinds]
    assert watcher.get_new_events() == []
    watcher.stop()


def test_each_context_has_its_own_state(vm: Sandbox) -> None:
    context = vm.create_code_context(cwd="/tmp")
    code = "import os, time; own = 1; 'kept' in dir(), os.getcwd()"
    assert vm.run_code(code, context=context).text == "(False, '/tmp')"
    with pytest.raises(TimeoutException):
        vm.run_code("time.sleep(3000)", context=context, timeout=2)
    assert vm.run_code("own", context=context).text == "1"
    died = vm.run_code("os._exit(3)", context=context).error
    assert died and "status 3" in died.value
    vm.remove_code_context(context)

    vm.run_code("a=5", language="bash")
    assert vm.run_code("echo $a $OWN", language="bash").logs.stdout == ["5 1\n"]
    assert vm.run_code("await Promise.resolve(6 * 7)", language="js").text == "42"


def test_root_keeps_a_files_owner_and_reads_the_kernels_files(vm: Sandbox) -> None:
    vm.files.write("/tmp/owned", "one")
    vm.files.write("/tmp/owned", "two", user="root")
    assert (vm.files.get_info("/tmp/owned").owner, vm.files.read("/tmp/owned")) == ("user", "two")
    vm.files.write("/proc/sys/vm/swappiness", "59", user="root")
    assert vm.files.read("/proc/sys/vm/swappiness") == "59\n"


def test_forks_draw_their_own_numbers_in_every_context(vm: Sandbox) -> None:
    context = vm.create_code_context()
    python = "import random, ssl; print(random.random(), ssl.RAND_bytes(8).hex())"
    node = "console.log(Math.random(), require('crypto').randomBytes(8).toString('hex'))"

    def draw(sandbox: Sandbox) -> list[str]:
        ran = [
            sandbox.run_code(python, context=context, timeout=SLOW),
            sandbox.run_code(node, language="js", timeout=SLOW),
            sandbox.run_code("echo $RANDOM-$RANDOM-$RANDOM", language="bash", timeout=SLOW),
        ]
        return [word for it in ran for word in "".join(it.logs.stdout).split()]

    draw(vm)
    flood = "until [ -e go ]; do sleep 0.1; done; head -c 8000000 /dev/zero"
    running = vm.commands.run(flood, background=True, timeout=0)
    vm.files.write("go", "")
    [copy] = vm.fork(timeout=SLOW, request_timeout=SLOW)
    assert isinstance(copy, Sandbox), copy
    with copy:
        assert len({*draw(vm), *draw(copy)}) == 10
    vm.remove_code_context(context)
    # Output that the fork has cost is accounted for.
    ended = running.wait()
    lost = re.findall(r"rung: (\d+) bytes of output were lost", ended.stderr)
    assert len(ended.stdout) + sum(map(int, lost)) == 8000000


def test_a_private_port_needs_the_traffic_token(vm: Sandbox) -> None:
    vm.files.write("site/page", "served")
    server = vm.commands.run("python3 -m http.server -d site 8000", background=True, timeout=0)
    assert vm.get_host(8000).startswith(f"8000-{vm.sandbox_id}.localhost:")
    token = {"E2B-Traffic-Access-Token": str(vm.traffic_access_token)}

    def get(headers: dict[str, str]) -> httpx.Response:
        return httpx.get(f"{URL}/page", headers=headers, timeout=SLOW)

    wait_until(lambda: get(to(vm, 8000) | token).status_code == 200)
    assert get({"Host": vm.get_host(8000)} | token).text == "served"
    assert get({"Host": vm.get_host(8000)}).status_code == 403
    assert server.kill()
