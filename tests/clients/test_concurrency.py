"""A session's cells and commands that are under way at the same time, under `process`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from test_http import eventually, ok
from test_serve import Operator, operator  # noqa: F401

FETCH = """
import urllib.request
try:
    urllib.request.urlopen("http://{}.invalid/")
except OSError:
    pass
"""
WAIT = """
import os, time
while not os.path.exists("{}"):
    time.sleep(0.05)
"""
# Its rerun waits for `late` while it is still owed the answer to its call.
RERUN = """
import os, time
if os.path.exists("called"):
    open("rerunning", "w").close()
    while not os.path.exists("late"):
        time.sleep(0.05)
answer = f(1)
__import__("sub" + "process").run(["perl", "-e", "1"])
answer
"""


class Session:
    def __init__(self, api: Any) -> None:
        self.api = api
        self.path = f"/v1/sessions/{ok(api.post('/v1/sessions', json={'tools': ['f']}), 201)['id']}"

    def cell(self, context: str, code: str) -> Any:
        result = ok(self.api.post(f"{self.path}/run", json={"code": code, "context": context}))
        assert result["status"] == "ok", result
        return result

    def command(self, command: str) -> Any:
        result = ok(self.api.post(f"{self.path}/commands", json={"command": command}))
        assert result["exit_code"] == 0, result
        return result

    def next_call(self) -> Any:
        eventually(lambda: ok(self.api.get("/v1/calls"))["calls"])
        (call,) = ok(self.api.get("/v1/calls"))["calls"]
        return call

    def answer(self, call: Any, value: int) -> None:
        ok(self.api.post(f"/v1/calls/{call['id']}", json={"value": value}), 204)


@pytest.fixture
def session(operator: Operator) -> Session:  # noqa: F811
    key = operator.key("new", "native", policy="native = 'process'").stdout
    operator.serve()
    return Session(operator.client(key))


def test_a_tool_can_run_the_first_command_of_the_session_that_calls_it(session: Session) -> None:
    session.cell("python", "x = 40")
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(session.cell, "python", "x + f()")
        call = session.next_call()
        session.answer(call, int(session.command("echo 2")["stdout"]))
        assert (calling.result()["value"], calling.result()["tier"]) == ("42", "process")


def test_contexts_keep_their_own_tool_calls_and_refused_hosts(session: Session) -> None:
    session.cell("other", "import socket")
    with ThreadPoolExecutor() as pool:
        code = FETCH.format("slow") + "open('fetched', 'w').close()" + WAIT.format("go")
        slow = pool.submit(session.cell, "python", code)
        session.command("until [ -e fetched ]; do sleep 0.05; done")
        child = "import subprocess; subprocess.run(['curl', '-s', 'http://child.invalid/'])"
        quick = session.cell("other", FETCH.format("quick") + child)
        session.command("touch go")
        assert quick["denied_hosts"] == ["child.invalid:80", "quick.invalid:80"]
        assert slow.result()["denied_hosts"] == ["slow.invalid:80"]

        climbing = pool.submit(session.cell, "third", RERUN)
        call = session.next_call()
        session.command("touch called")
        session.answer(call, 1)
        session.command("until [ -e rerunning ]; do sleep 0.05; done")
        beside = pool.submit(session.cell, "other", "f(1)")
        session.answer(session.next_call(), 2)
        assert beside.result()["value"] == "2"
        session.command("touch late")
        assert climbing.result()["value"] == "1"


def test_a_replay_finds_what_another_context_wrote_in_tmp(session: Session) -> None:
    session.cell("other", "import os; os.mkdir('/tmp/in'); open('/tmp/in/a', 'w').write('12')")
    session.cell("python", "first = (c for c in open('/tmp/in/a').read()); next(first)")
    session.cell("other", "open('/tmp/in/a', 'w').write('345')")
    session.cell("python", "second = (c for c in open('/tmp/in/a').read()); next(second)")
    result = session.cell("python", "import socket; ''.join([*first, *second])")
    assert (result["value"], result["moved"]) == (
        "'245'",
        {"by": "replay", "whole": True, "lost": []},
    )
