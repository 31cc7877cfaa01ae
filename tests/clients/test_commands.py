"""Where a session's commands run, and what they see of each other."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import pytest
from test_http import api, cell, command, events, fault, ok, open_session, root
from wheels import wheel

# A climb that no look at the script foresees.
CLIMB = "$(echo perl) -e 1"


@pytest.fixture
def session() -> Iterator[httpx.Client]:
    session = open_session(policy={"timeout": "300s"})
    yield session
    api.delete(root(session))


def placed(session: httpx.Client, line: str, **more: Any) -> tuple[str, str]:
    """Runs a command that must succeed, and returns its tier and its output."""
    result = command(session, line, **more)
    assert result["exit_code"] == 0, result
    return result["tier"], result["stdout"]


def tier(session: httpx.Client) -> str:
    return ok(api.get(root(session)))["tier"]


def test_commands_and_files_in_the_workspace_and_tmp_need_no_vm(session: httpx.Client) -> None:
    session.put("/files", params={"path": "/tmp/in/a"}, content="b\na\n").raise_for_status()
    line = "sort a > sorted; echo $PWD $WORD; mkdir /tmp/own.$$"
    for _ in range(2):
        seen = placed(session, line, cwd="/tmp/in", env={"WORD": "é"})
        assert seen == ("wasm", "/tmp/in é\n")
    assert session.get("/files", params={"path": "/tmp/in/sorted"}).text == "a\nb\n"
    assert len(ok(session.get("/list", params={"path": "/tmp"}))["entries"]) == 3

    result = command(session, "echo $$; echo err >&2; exit 3")
    assert (result["stdout"], result["stderr"]) == (f"{result['pid']}\n", "err\n")
    assert (result["exit_code"], result["escalation"]) == (3, None)
    last = ok(session.get("/commands"))["commands"][-1]
    assert (last["pid"], last["running"], last["exit_code"]) == (result["pid"], False, 3)
    fault(session.post("/commands", json={"command": ["nope"]}), 400, "nope: command not found")
    late = command(session, "echo a | tee kept; while :; do :; done", timeout="2s")
    assert (late["timed_out"], late["stdout"], late["tier"]) == (True, "a\n", "wasm")
    assert placed(session, "cat kept") == ("wasm", "a\n")
    assert tier(session) == "wasm"


def test_a_command_leaves_no_file_open() -> None:
    small = open_session(policy={"disk": "4M"})
    fill = "exec 3> big; rm big; head -c 3M /dev/zero >&3"
    assert command(small, f"{fill}; while :; do :; done", timeout="3s")["timed_out"]
    for _ in range(2):
        assert placed(small, fill) == ("wasm", "")
    api.delete(root(small))


def test_a_climb_has_its_effects_once_and_later_commands_come_back(session: httpx.Client) -> None:
    cell(session, "kept = 1")
    line = f"date +%N | tee -a log /tmp/log; {CLIMB}; wc -l < log"
    [_, *output, end] = events(session, "/commands", {"command": line})
    assert (end["tier"], end["escalation"]["when"]) == ("vm", "during")
    drawn, count = "".join(event["text"] for event in output).split()
    assert count == "1"

    look = "cat log /tmp/log"
    assert placed(session, f"{look}; echo b | tee -a log >> /tmp/log") == ("wasm", f"{drawn}\n" * 2)
    assert placed(session, f"{CLIMB}; {look}; mv /tmp/log /tmp/old") == ("vm", f"{drawn}\nb\n" * 2)
    assert placed(session, "ls /tmp; rm /tmp/old; mkdir /tmp/d") == ("wasm", "old\n")
    assert [it["name"] for it in ok(session.get("/list", params={"path": "/tmp"}))["entries"]] == [
        "d"
    ]
    assert cell(session, "kept")["tier"] == "wasm"

    assert placed(session, "mkfifo /tmp/pipe; echo home > ~/note")[0] == "vm"
    assert placed(session, "test -p /tmp/pipe && rm /tmp/pipe") == ("vm", "")
    assert placed(session, "cat ~/note") == ("vm", "home\n")
    assert placed(session, "ls /tmp") == ("wasm", "d\n")


def test_a_command_finds_what_was_installed(session: httpx.Client) -> None:
    name = "fresh-1-py3-none-any.whl"
    session.put("/files", params={"path": name}, content=wheel("fresh", "1", {"fresh.py": "N = 7"}))
    look = "python3 -c 'import fresh; print(fresh.N)'"
    missing = command(session, look)
    assert (missing["exit_code"], missing["tier"]) == (1, "wasm")
    assert placed(session, f"pip install --quiet --no-index {name}")[0] == "vm"
    assert placed(session, look)[1] == "7\n"
    assert placed(session, "echo a | wc -l") == ("wasm", "1\n")


def test_commands_wait_for_each_other_and_follow_a_live_process(session: httpx.Client) -> None:
    wait = "echo once >> log; until [ -e {} ]; do sleep 0.05; done; cat log"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(placed, session, wait.format("go"))
        placed(session, "until [ -e log ]; do sleep 0.05; done; touch go")
        assert waiting.result()[1] == "once\n"

    pid = command(session, "sleep 1000", 201, background=True)["pid"]
    assert placed(session, f"kill -0 {pid} && echo alive") == ("vm", "alive\n")
    ok(session.post(f"/commands/{pid}/signal", json={}), 204)
    assert '"exit_code":137' in session.get(f"/commands/{pid}/output").text
    assert placed(session, "cat log") == ("wasm", "once\n")


def test_a_pause_keeps_the_output_of_a_command_that_ended_in_wasm(session: httpx.Client) -> None:
    pid = command(session, "echo said | tee /tmp/kept")["pid"]
    ok(session.post("/pause"))
    ok(session.post("/resume", json={}))
    assert '"said\\n"' in session.get(f"/commands/{pid}/output?from=0").text
    assert placed(session, "cat /tmp/kept") == ("wasm", "said\n")
    assert tier(session) == "wasm"
