"""A server keeps its sessions through idleness, a failed pause, its end and a change of key."""

# The fixture `operator` is imported, and each test names it again.
# ruff: noqa: F811

import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from test_http import events, eventually, fault, ok
from test_serve import RUNG, operator  # noqa: F401

WORK = "x = 41; open('work.txt', 'w').write('precious')"
STUBBORN = """import time
print('begun', flush=True)
while True:
    try: time.sleep(1000)
    except BaseException: pass"""


def cell(api, session, code):
    return ok(api.post(f"{session}/run", json={"code": code}))


def at_work(api, code=WORK, **body):
    session = f"/v1/sessions/{ok(api.post('/v1/sessions', json=body), 201)['id']}"
    assert cell(api, session, code)["status"] == "ok"
    return session


def once_paused(api, session):
    return eventually(lambda: (it := ok(api.get(session)))["state"] == "paused" and it)


def work_file(api, session):
    return api.get(f"{session}/files?path=work.txt").text


def stored(operator):
    return sorted(it.name for it in (operator.folder / "data/sessions").glob("*"))


def stop(server):
    server.send_signal(signal.SIGTERM)
    assert server.wait(200) == 0


def test_an_idle_session_is_paused_past_the_quota_and_wakes_when_it_is_used(operator):
    key = operator.key("new", "k", "--max-sessions=2", "--max-paused=1").stdout
    operator.serve()
    api, idle = operator.client(key), {"idle_timeout": 0.3}
    asked = [at_work(api, policy=idle, on_timeout="pause") for _ in range(2)]
    for session in asked:
        about = once_paused(api, session)
        assert (about["wakes_on_use"], about["deadline"]) == (False, None)
        fault(api.post(f"{session}/run", json={"code": "x"}), 409, "is paused")
    usual = at_work(api, policy=idle)
    about = once_paused(api, usual)
    assert about["wakes_on_use"] and about["deadline"] > about["created"]
    fault(api.post("/v1/sessions"), 429, "only 3 live and paused")

    result = cell(api, usual, "x + 1")
    assert (result["value"], result["restarted"], result["warnings"]) == ("42", False, [])
    # Waking does not begin its lifetime again.
    ends = [datetime.fromisoformat(it["deadline"]) for it in (about, once_paused(api, usual))]
    assert abs(ends[1] - ends[0]).total_seconds() < 0.3
    assert work_file(api, usual) == "precious"
    assert ok(api.post(f"{asked[0]}/resume"))["warnings"] == []


def test_the_retention_time_and_the_lifetime_each_remove_a_paused_session(operator):
    for options, policy in [(["--retention=1s"], {}), ([], {"lifetime": 2})]:
        server = operator.serve(*options)
        api = operator.client()
        opened = ok(api.post("/v1/sessions", json={"policy": {"idle_timeout": 0.2} | policy}), 201)
        eventually(lambda: api.get(f"/v1/sessions/{opened['id']}").status_code == 404)  # noqa: B023
        # A pause made the folder.
        assert list((operator.folder / "data/sessions").iterdir()) == []
        stop(server)


def test_a_pause_that_fails_leaves_the_session_live_and_is_tried_again(operator):
    server = operator.serve()
    api, obstacle = operator.client(), operator.folder / "data/sessions"
    obstacle.touch()
    session = at_work(api, policy={"idle_timeout": 0.3}, on_timeout="pause")
    assert server.logged("cannot pause the session")
    assert cell(api, session, "x += 1; x")["value"] == "42"
    obstacle.unlink()
    once_paused(api, session)
    ok(api.post(f"{session}/resume"))


def test_a_cell_that_is_sent_during_a_pause_hears_that_the_session_is_paused(operator):
    operator.serve()
    api = operator.client()
    session = at_work(api, tools=["wait"])
    waiting = events(api, f"{session}/run", {"code": "wait()"})
    call = next(waiting)["id"]
    with ThreadPoolExecutor() as pool:
        pausing = pool.submit(api.post, f"{session}/pause")
        time.sleep(0.5)
        late = pool.submit(api.post, f"{session}/run", json={"code": "x"})
        time.sleep(0.5)
        assert work_file(api, session) == "precious"
        ok(api.post(f"/v1/calls/{call}"), 204)
        assert ok(pausing.result())["state"] == "paused"
    # On a busy machine it may have overtaken the pause.
    answer = late.result().json()
    assert answer.get("value") == "41" or answer["error"].get("code") == "paused", answer


def test_a_shutdown_keeps_the_files_of_cells_that_will_not_stop(operator):
    key = operator.key("new", "k", policy="native = 'process'\ntimeout = '1h'").stdout
    server = operator.serve("--drain=0")
    api = operator.client(key)
    busy = [at_work(api), at_work(api), at_work(api, policy={"tier": "vm"})]
    streams = [events(api, f"{it}/run", {"code": STUBBORN}) for it in busy]
    for stream in streams:
        assert any(event["type"] == "stdout" for event in stream)
    quiet = at_work(api)
    sandbox = f"/sandboxes/{ok(api.post('/sandboxes', json={'timeout': 900}), 201)['sandboxID']}"
    stop(server)

    operator.serve()
    api = operator.client(key)
    for session in busy:
        result = cell(api, session, "open('work.txt').read(), 'x' in dir()")
        assert (result["value"], result["restarted"]) == ("('precious', False)", True), result
        assert "would not stop" in result["warnings"][0]
        assert not cell(api, session, "1")["restarted"]
    assert cell(api, quiet, "x")["value"] == "41"
    assert ok(api.get(sandbox))["state"] == "running"
    ok(api.post(f"{sandbox}/timeout", json={"timeout": 0}), 204)
    eventually(lambda: api.get(sandbox).status_code == 404)


def test_a_tier_that_cannot_pause_keeps_the_files_of_an_idle_session(operator):
    key = operator.key("new", "k", policy="native = 'process'").stdout
    operator.serve()
    api = operator.client(key)
    code = "import socket; log = open('work.txt', 'w'); log.write('not flushed')"
    session = at_work(api, code, policy={"idle_timeout": 0.3})
    assert "without its process sandbox" in once_paused(api, session)["warnings"][0]
    result = cell(api, session, "open('work.txt').read()")
    assert (result["value"], result["restarted"]) == ("'not flushed'", True)


def test_after_a_crash_a_session_is_as_it_was_last_paused_and_says_so(operator):
    server = operator.serve()
    api = operator.client()
    session, removed = at_work(api), at_work(api)
    for it in (session, removed):
        ok(api.post(f"{it}/pause"))
        ok(api.post(f"{it}/resume"))
    cell(api, session, "x = 0")
    ok(api.delete(removed), 204)
    server.kill()
    server.wait()

    operator.serve()
    api = operator.client()
    fault(api.get(removed), 404, "no such session")
    fault(api.get(f"{session}/files?path=work.txt"), 409, "as it was at its last pause")
    ok(api.post(f"{session}/resume"))
    result = cell(api, session, "x")
    assert result["value"] == "41" and "at its last pause" in result["warnings"][0]
    assert ok(api.post(f"{session}/pause"))["warnings"] == []


def test_sessions_follow_a_key_through_rotation_and_updates_but_not_its_name(operator):
    first = operator.key("new", "k", "--max-sessions=1").stdout
    server = operator.serve()
    old = operator.client(first)
    session = at_work(old)

    api = operator.client(operator.key("rotate", "k").stdout)
    assert cell(api, session, "x")["value"] == "41"
    fault(old.get(session), 401, "not known")
    assert operator.key("update", "k", "--max-sessions=2", policy="memory = '1G'").returncode == 0
    eventually(lambda: api.post("/v1/sessions").is_success)
    fault(api.post("/v1/run", json={"code": "", "policy": {"memory": "2G"}}), 403, "of 1G")
    assert "no key named" in operator.key("rotate", "absent").stderr
    assert "line 1" in operator.key("update", "k", policy="memory = 'lots'").stderr

    file = operator.folder / "data/keys/k.json"
    good = file.read_text()
    (operator.folder / "draft").write_text(good[:-3])
    (operator.folder / "draft").replace(file)
    assert server.logged("the key k stays as it was")
    assert ok(api.get(session))["state"] == "live"

    assert operator.key("remove", "k").returncode == 0
    stranger = operator.client(operator.key("new", "k").stdout)
    eventually(lambda: len(stored(operator)) == 2)
    assert ok(stranger.get("/v1/sessions")) == {"sessions": []}
    fault(stranger.post(f"{session}/resume"), 404, "no such session")
    file.unlink()
    file.write_text(good)
    eventually(lambda: api.get(session).is_success)
    assert cell(api, session, "x")["value"] == "41"


def test_a_private_server_leaves_only_what_it_was_asked_to_keep(operator):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([RUNG, "serve", "--private"], env=operator.env, **pipes) as server:
        greeting = json.loads(server.stdout.readline())
        operator.url = greeting["url"]
        api = operator.client(greeting["key"])
        once_paused(api, at_work(api, policy={"idle_timeout": 0.2}))
        at_work(api)
        kept = at_work(api, on_timeout="pause")
    assert (server.returncode, stored(operator)) == (0, [kept.split("/")[-1]])


def test_an_mcp_connection_outlasts_a_restart_and_hears_of_a_crash(operator):
    headers = {"Accept": "application/json, text/event-stream"}

    def send(method, params, **more):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        return operator.client().post("/mcp", json=message, headers=headers)

    def run(code):
        return send("tools/call", {"name": "run_code", "arguments": {"code": code}}, id=2).text

    server = operator.serve()
    me = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me}
    headers["Mcp-Session-Id"] = send("initialize", hello, id=1).headers["Mcp-Session-Id"]
    send("notifications/initialized", {})
    assert "This session is new" in run("x = 'first'")
    stop(server)

    server = operator.serve()
    answer = run("x += ' second'; x")
    assert "'first second'" in answer and "[rung]" not in answer
    server.kill()
    server.wait()

    operator.serve()
    answer = run("x")
    assert "'first'" in answer and "as it was at its last pause" in answer
    assert operator.client().delete("/mcp", headers=headers).status_code == 204
    assert stored(operator) == []
