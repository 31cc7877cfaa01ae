"""rung's own HTTP API, on the shared server."""

import base64
import errno
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

URL, KEY = os.environ["RUNG_URL"], os.environ["RUNG_API_KEY"]
FIXTURES = Path(__file__).parent.parent / "fixtures"


def client(path="", key=KEY):
    return httpx.Client(
        base_url=URL + path,
        headers={"Authorization": f"Bearer {key}"},
        timeout=400,
        trust_env=False,
    )


api = client()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def fault(response, status, words):
    assert words in ok(response, status)["error"]["message"]


def open_session(**body):
    return client(f"/v1/sessions/{ok(api.post('/v1/sessions', json=body), 201)['id']}")


def root(session):
    return str(session.base_url).rstrip("/")


def cell(session, code, **more):
    return ok(session.post("/run", json={"code": code, **more}))


def command(session, line, status=200, **more):
    return ok(session.post("/commands", json={"command": line, **more}), status)


def events(http, path, body):
    with http.stream("POST", path, json={**body, "stream": True}) as response:
        assert response.status_code == 200
        yield from (
            it for it in map(json.loads, response.iter_lines()) if it["type"] != "keepalive"
        )


def eventually(look):
    for _ in range(1200):
        if found := look():
            return found
        time.sleep(0.1)
    raise AssertionError("it never happened")


def test_a_job_gets_its_input_and_files_and_gives_its_own_back():
    code = "import sys\nopen('out', 'wb').write(open('a', 'rb').read() * 2)\ninput(), sys.argv[1]"
    files = [{"name": "a", "content_base64": "/wA="}]
    body = {"code": code, "stdin": "hi\n", "args": ["x"], "files": files, "collect": True}
    result = ok(api.post("/v1/run", json=body))
    assert (result["value"], result["tier"]) == ("('hi', 'x')", "wasm")
    [made] = result["files"]
    assert base64.b64decode(made["content_base64"]) == b"\xff\0\xff\0"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "EOF"),
        (b"[]", 400, "not a JSON object"),
        (b"\xff", 400, "not a JSON object"),
        (b"{}", 400, "missing field `code`"),
        (b'{"code": "", "timeout": 1}', 400, "unknown field `timeout`"),
        (b'{"code": "", "policy": {"memory": "lots"}}', 400, "policy.memory"),
        (b'{"code": "", "policy": {"timeout": -1}}', 400, "policy.timeout"),
        (b'{"code": "", "policy": {"memory": "1T"}}', 400, "out of range"),
        (b'{"code": "", "policy": {"memory": "5G"}}', 403, "ceiling of 4G"),
        (b'{"code": "", "policy": {"allow_net": ["localhost:1"]}}', 403, "may not reach"),
        (b'{"code": "", "tools": ["class"]}', 400, "cannot be a tool's name"),
        (b'{"code": "", "files": [{"name": "../a", "content": ""}]}', 400, "not a file name"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(body, status, words):
    fault(api.post("/v1/run", content=body), status, words)


@pytest.mark.parametrize(("key", "status"), [(KEY, b"413"), ("rung_00", b"401")])
def test_a_huge_request_is_refused_before_its_body_is_sent(key, status):
    url = httpx.URL(URL)
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        head = f"POST /v1/run HTTP/1.1\r\nHost: a\r\nX-API-Key: {key}\r\nContent-Length: {10**12}"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(100).split()[1] == status


def test_only_health_and_the_document_need_no_key():
    document = ok(httpx.get(f"{URL}/openapi.json", trust_env=False))
    for path, item in document["paths"].items():
        for method in item:
            url = URL + path.format(id="a", pid=1, port=1, path="a")
            expected = 200 if path in ("/healthz", "/readyz") else 401
            assert httpx.request(method, url, trust_env=False).status_code == expected, path
    cell(open_session(), "1")
    assert 'rung_runs_total{status="ok",tier="wasm"}' in api.get("/metrics").text


def test_a_cell_streams_and_is_interrupted_by_a_request_or_a_hang_up():
    session, forever = open_session(), {"code": "n = 1; print('€')\nwhile True: pass"}
    stream = events(session, "/run", forever)
    assert next(stream) == {"type": "stdout", "text": "€\n"}
    assert ok(session.get("/list")) == {"entries": []}
    ok(session.post("/interrupt"), 204)
    assert list(stream)[-1]["result"]["error"]["name"] == "KeyboardInterrupt"

    stream = events(session, "/run", {**forever, "timeout": "1h"})
    next(stream)
    stream.close()
    assert cell(session, "import os; n, os.getenv('A')", env={"A": "b"})["value"] == "(1, 'b')"
    assert cell(session, "os.getenv('A', 0)")["value"] == "0"
    assert cell(session, "while True: pass", timeout=0.05)["status"] == "timeout"
    ok(session.post("/restart"), 204)
    assert cell(session, "n")["error"]["name"] == "NameError"


def test_removing_a_session_ends_its_running_cell():
    # More than the server has threads, each of which could be lost to a deadlock.
    for _ in range(os.cpu_count() + 1):
        session = open_session()
        stream = events(session, "/run", {"code": "print(1)\nwhile True: pass"})
        next(stream)
        ok(api.delete(root(session)), 204)
        assert list(stream)[-1]["result"]["error"]["message"] == "the session has ended"


def try_the_files(session):
    """The same in either tier."""
    data = bytes(range(256)) * 9000

    def at(method, route, path, **more):
        return session.request(method, route, params={"path": path}, **more)

    ok(at("PUT", "/files", "d/e/é", content=data), 204)
    assert at("GET", "/files", "/workspace/d/./e/../e/é").content == data
    code = "import os; os.symlink('e/é', 'd/l'); os.symlink('o', 'd/o'); os.path.getsize('d/l')"
    assert cell(session, code)["value"] == str(len(data))
    ok(at("PUT", "/files", "d/l", content=b"new"), 204)
    assert cell(session, "open('d/e/é').read()")["value"] == "'new'"
    listed = ok(at("GET", "/list", "d"))["entries"]
    assert [(it["name"], it["kind"], it["link"]) for it in listed] == [
        ("e", "folder", None),
        ("l", "file", "e/é"),
        ("o", "other", "o"),
    ]
    assert (listed[1]["size"], listed[1]["mode"], listed[0]["mode"]) == (3, 0o644, 0o755)
    fault(at("GET", "/files", "d/none"), 404, "/workspace/d/none: no such file")
    assert ok(at("GET", "/stat", "d/none"), 404)["error"]["errno"] == errno.ENOENT
    fault(at("GET", "/files", "d"), 400, "is a directory")
    fault(at("GET", "/files", "d/o"), 400, "too many levels")
    fault(at("GET", "/list", "d/l"), 400, "not a directory")
    fault(at("PUT", "/files", "d/l/x"), 400, "not a directory")
    fault(at("DELETE", "/files", ""), 400, "cannot be removed")
    fault(session.post("/mkdir", json={"path": "d/e"}), 409, "exists")
    ok(session.post("/move", json={"from": "d", "to": "f/g"}), 204)
    ok(at("DELETE", "/files", "f"), 204)
    assert cell(session, "os.path.exists('d') or os.path.exists('f')")["value"] == "False"


def test_files_come_and_go_without_leaving_wasm():
    session = open_session(policy={"tier": "wasm", "disk": "4M"})
    try_the_files(session)
    fault(session.get("/files", params={"path": "/etc/passwd"}), 422, "may not leave its tier")
    fault(session.put("/files", params={"path": "a"}, content=bytes(5 << 20)), 413, "over 4M")


def test_links_cannot_make_a_listing_slow():
    session = open_session()
    code = """import os
os.makedirs('d/many'); os.symlink('d', '0')
for it in range(1, 38): os.symlink('d/../' * 800 + str(it - 1), str(it))
for it in range(300): os.symlink('../../37', f'd/many/{it}')"""
    assert cell(session, code)["status"] == "ok"
    kinds = [it["kind"] for it in ok(session.get("/list?path=d/many"))["entries"]]
    assert kinds == ["folder"] + ["other"] * 299


def test_a_session_forks_pauses_and_resumes():
    session = open_session(metadata={"a": "b"})
    cell(session, "n = 1")
    ok(session.put("/files", params={"path": "a"}, content=b"x"), 204)
    paused = ok(session.post("/pause"))
    assert paused["state"] == "paused" and "contexts" not in paused
    assert ok(session.post("/run", json={"code": ""}), 409)["error"]["code"] == "paused"
    copies = ok(session.post("/fork"), 201)["sessions"]
    ok(session.post("/resume"))
    copies += ok(session.post("/fork", json={"count": 2}), 201)["sessions"]
    for copy in copies:
        assert copy["metadata"] == {"a": "b"}
        code = "n += 1; open('a', 'a').write('y'); n, open('a').read()"
        assert cell(client(f"/v1/sessions/{copy['id']}"), code)["value"] == "(2, 'xy')"
    assert cell(session, "n")["value"] == "1"
    ok(api.delete(root(session)), 204)
    fault(session.post("/resume"), 404, "no such session")


def test_a_cell_names_its_language_and_its_context() -> None:
    session = open_session(policy={"tier": "wasm"})
    cell(session, "n = 1; open('a', 'w').write('shared')")
    cell(session, "n = 2", context="other")
    code = "const n = 3; require('fs').readFileSync('a', 'utf8')"
    assert cell(session, code, lang="js")["value"] == "'shared'"
    places = [{}, {"context": "other"}, {"lang": "js"}, {"context": "javascript"}]
    assert [cell(session, "n", **place)["value"] for place in places] == ["1", "2", "3", "3"]
    contexts = ok(api.get(root(session)))["contexts"]
    assert sorted(contexts, key=lambda context: context["id"]) == [
        {"id": "javascript", "language": "js", "tier": "wasm"},
        {"id": "other", "language": "python", "tier": "wasm"},
        {"id": "python", "language": "python", "tier": "wasm"},
    ]

    ok(session.post("/restart", json={"context": "other"}), 204)
    assert cell(session, "n", context="other")["error"]["name"] == "NameError"
    assert cell(session, "n")["value"] == "1"
    ok(session.delete("/contexts", params={"context": "other"}), 204)
    assert len(ok(api.get(root(session)))["contexts"]) == 2
    assert cell(session, "n", lang="js", context="python")["status"] == "denied"
    fault(session.post("/run", json={"code": "", "lang": "wasi"}), 400, "WASI")
    ok(session.post("/run", json={"code": "", "context": ""}), 400)


def test_an_idle_session_is_removed_or_paused():
    removed, paused = (
        open_session(policy={"idle_timeout": 2}, on_timeout=it) for it in ("remove", "pause")
    )
    cell(paused, "n = 7")
    eventually(lambda: api.get(root(removed)).status_code == 404)
    eventually(lambda: ok(api.get(root(paused)))["state"] == "paused")
    ok(paused.post("/resume"))
    assert cell(paused, "n")["value"] == "7"


def test_a_caller_that_polls_answers_a_tool():
    body = {"code": "add(1, b=2)", "tools": ["add"]}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(api.post, "/v1/run", json=body)
        [call] = eventually(lambda: ok(api.get("/v1/calls"))["calls"])
        assert (call["name"], call["args"], call["kwargs"]) == ("add", [1], {"b": 2})
        fault(api.post(f"/v1/approvals/{call['id']}", json={"allow": True}), 404, "no job")
        ok(api.post(f"/v1/calls/{call['id']}", json={"value": [3]}), 204)
        assert ok(running.result())["value"] == "[3]"


def test_a_session_starts_a_vm_for_a_command_and_keeps_it_through_a_pause():
    session = open_session(tools=["twice"])
    ok(session.put("/files", params={"path": "n"}, content=b"20"), 204)
    # A generator cannot be copied, so the cell and the uploads are replayed.
    cell(session, "numbers = iter(it for it in [int(open('n').read())])")
    ok(session.put("/files", params={"path": "n"}, content=b"later"), 204)
    assert ok(session.get("/commands")) == {"commands": []}
    result = command(session, "perl -pe 1 n; echo $A >&2; exit 3", env={"A": "b"})
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("later", "b\n", 3)
    assert cell(session, "open('n').read()")["tier"] == "wasm"
    result = cell(session, "import subprocess; subprocess.run(['perl', '-e', '1']); next(numbers)")
    assert (result["value"], result["tier"], result["moved"]["by"]) == ("20", "vm", "replay")
    try_the_files(session)

    for start, tier in ("", "wasm"), ("perl -e 1; ", "vm"):
        late = command(session, f"{start}sleep 100", timeout=0.2)
        assert (late["timed_out"], late["tier"]) == (True, tier)
        long = command(session, f"{start}head -c 3000000 /dev/zero | tr '\\0' a")
        assert (len(long["stdout"]), long["tier"]) == (3000000, tier)
    assert command(session, ["id", "-u"], root=True)["stdout"] == "0\n"
    assert command(session, "stty size", terminal={"rows": 5, "columns": 7})["stdout"] == "5 7\r\n"
    for as_root in False, True:
        missing = session.post("/commands", json={"command": ["nope"], "root": as_root})
        fault(missing, 400, "command not found")
    fault(session.post("/commands", json={"command": "ls", "cwd": "nope"}), 400, "nope")
    fault(session.put("/files", params={"path": "/etc/a"}), 403, "permission denied")
    fault(session.get("/files", params={"path": "/dev/zero"}), 400, "not a regular file")
    fault(session.get("/ports/8000/"), 424, "nothing listens")

    source = (FIXTURES / "echo_server.py").read_bytes()
    ok(session.put("/files", params={"path": "/tmp/s.py"}, content=source), 204)
    command(session, ["python3", "-S", "/tmp/s.py"], 201, background=True)
    reply = eventually(lambda: (it := session.get("/ports/8000/a/b?c=d")).is_success and it.text)
    assert reply.startswith("GET /a/b?c=d HTTP/1.1") and KEY not in reply
    url = httpx.URL(root(session))
    with socket.create_connection((url.host, url.port), timeout=120) as connection:
        head = f"GET {url.path}/ports/8000 HTTP/1.1\r\nHost: a\r\nX-API-Key: {KEY}\r\n"
        connection.sendall(f"{head}Connection: upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 101")
        connection.sendall(b"ping")
        assert connection.recv(4) == b"ping"

    stream = events(
        session, "/commands", {"command": "cat", "open_stdin": True, "background": True}
    )
    cat = f"/commands/{next(stream)['pid']}"
    ok(session.post(f"{cat}/input", json={"text": "one "}), 204)
    assert next(stream)["text"] == "one "
    stream.close()
    assert cell(session, "import os; os._exit(1)")["restarted"]
    # The second pause needs parts that no stored session does.
    for order in ("pause", "resume") * 2:
        ok(session.post(f"/{order}"))
    ok(session.post(f"{cat}/input", json={"text": "two", "close": True}), 204)
    lines = [json.loads(it) for it in session.get(f"{cat}/output?from=2").text.splitlines()]
    assert "".join(it.get("text", "") for it in lines) == "e two" and lines[-1]["exit_code"] == 0

    call = """curl -s localhost:3141/tools -d '{"name": "twice", "args": [4]}'; exec sleep 1000"""
    stream = events(session, "/commands", {"command": call})
    pid = next(stream)["pid"]
    ok(api.post(f"/v1/calls/{next(stream)['id']}", json={"value": 8}), 204)
    assert json.loads(next(stream)["text"]) == {"value": 8}
    stream.close()
    killed = {"pid": pid, "running": False, "exit_code": 137}
    listed = lambda: ok(session.get("/commands"))["commands"]  # noqa: E731
    eventually(lambda: any(killed.items() <= it.items() for it in listed()))
    ok(api.delete(root(session)), 204)
