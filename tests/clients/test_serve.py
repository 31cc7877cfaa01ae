"""`rung serve` as its operator meets it: keys, limits, approvals, and its end. Each has its own."""

import http.server
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from test_http import events, eventually, fault, ok

RUNG = os.environ["RUNG_BINARY"]


class Server(subprocess.Popen[str]):
    """A `rung serve` whose log goes to a file."""

    def __init__(self, words: list[str], env: dict[str, str], log: Path) -> None:
        self.log_file = log
        with log.open("w") as file:
            super().__init__(words, env=env, stderr=file, text=True)

    def log(self) -> str:
        return self.log_file.read_text()

    def logged(self, *words: str) -> str:
        """Waits for a whole line of the log that has all of `words`, and returns it."""

        def find() -> str | None:
            has_ended = self.poll() is not None
            lines = self.log().split("\n")[:-1]
            found = next((line for line in lines if all(word in line for word in words)), None)
            assert found or not has_ended, "the server has ended"
            return found

        return str(eventually(find))


class Operator:
    def __init__(self, folder):
        self.folder, self.servers = folder, []
        self.env = {**os.environ, "RUNG_DATA": str(folder / "data")}

    def serve(self, *options):
        words = [RUNG, "serve", "--listen=127.0.0.1:0", "--warm=0", *options]
        server = Server(words, self.env, self.folder / f"server-{len(self.servers)}.log")
        self.servers.append(server)
        self.url = re.findall(r"http://[\d.:]+", server.logged("listening on"))[0]
        return server

    def key(self, *words, policy=None):
        if policy is not None:
            (self.folder / "policy.toml").write_text(policy)
            words = (*words, f"--policy={self.folder / 'policy.toml'}")
        return subprocess.run([RUNG, "key", *words], env=self.env, capture_output=True, text=True)

    def client(self, key=None):
        key = key or (self.folder / "data/keys/default.secret").read_text()
        headers = {"X-API-Key": key.strip()}
        return httpx.Client(base_url=self.url, headers=headers, timeout=400, trust_env=False)


@pytest.fixture
def operator(tmp_path):
    operator = Operator(tmp_path)
    yield operator
    for server in operator.servers:
        server.kill()
        server.wait()
        # pytest shows this if the test has failed.
        print(f"--- {server.log_file.name}\n{server.log()[-20_000:]}")


def waiting_job(api):
    """A job that runs until its call is answered."""
    stream = events(api, "/v1/run", {"code": "wait()", "tools": ["wait"]})
    return stream, f"/v1/calls/{next(stream)['id']}"


def test_a_key_has_its_own_ceiling_quota_and_sessions(operator):
    operator.serve()
    owner = operator.client()
    assert (operator.folder / "data/keys/default.secret").stat().st_mode & 0o077 == 0
    secret = operator.key("new", "guest", "--max-sessions=1", policy='memory = "64M"').stdout
    assert secret.strip()[5:] not in (operator.folder / "data/keys/guest.json").read_text()
    guest = operator.client(secret)

    too_much = {"code": "b'x' * (80 << 20)"}
    assert ok(guest.post("/v1/run", json=too_much))["status"] == "out_of_memory"
    fault(guest.post("/v1/run", json={"code": "", "policy": {"memory": "65M"}}), 403, "64M")
    own = ok(guest.post("/v1/sessions"), 201)["id"]
    fault(guest.post("/v1/sessions"), 429, "only 1 live")
    fault(owner.delete(f"/v1/sessions/{own}"), 404, "no such session")
    assert ok(owner.get("/v1/sessions")) == {"sessions": []}
    _stream, call = waiting_job(guest)
    assert ok(owner.get("/v1/calls")) == {"calls": []}
    fault(owner.post(call), 404, "no job")

    assert "line 1" in operator.key("new", "bad", policy="memory = 'lots'").stderr
    assert "uploads its own" in operator.key("new", "bad", policy="dir = '.'").stderr
    assert operator.key("remove", "guest").returncode == 0
    eventually(lambda: guest.get("/v1/sessions").status_code == 401)
    eventually(lambda: 'rung_sessions{state="wasm"} 0' in owner.get("/metrics").text)


def test_a_full_server_sheds_and_a_stalled_client_holds_up_nobody(operator):
    operator.serve("--max-running=1", "--max-queue=2")
    api, other = operator.client(), operator.client(operator.key("new", "other").stdout)
    url = httpx.URL(operator.url)

    def send(code, cut=0):
        body = json.dumps({"code": code, "stream": True})
        head = f"POST /v1/run HTTP/1.1\r\nHost: a\r\nX-API-Key: {api.headers['X-API-Key']}\r\n"
        connection = socket.create_connection((url.host, url.port), timeout=120)
        connection.sendall(f"{head}Content-Length: {len(body) + cut}\r\n\r\n{body}".encode())
        return connection

    def gauge(name, value):
        eventually(lambda: f"\nrung_{name} {value}\n" in api.get("/metrics").text)

    with send("", cut=1), send("print('a' * 15_000_000)") as unread:
        assert unread.recv(12) == b"HTTP/1.1 200"
        _stream, call = waiting_job(api)
        with send("while True: pass"), send("while True: pass"):
            gauge("waiting", 2)
            refused = api.post("/v1/run", json={"code": "1"})
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert ok(other.post("/v1/run", json={"code": "1"}))["value"] == "1"
            ok(api.post(call), 204)
            gauge("waiting", 0)
        gauge("running", 0)
        gauge("memory_reserved_bytes", 0)


def test_sigterm_drains_and_paused_sessions_outlive_a_restart(operator):
    server = operator.serve()
    api, ids = operator.client(), []
    for on_timeout in ("remove", "pause", "remove"):
        ids.append(ok(api.post("/v1/sessions", json={"on_timeout": on_timeout}), 201)["id"])
        ok(api.post(f"/v1/sessions/{ids[-1]}/run", json={"code": f"n = {len(ids)}"}))
    ok(api.post(f"/v1/sessions/{ids[0]}/pause"))
    stream, call = waiting_job(api)

    server.send_signal(signal.SIGTERM)
    eventually(lambda: api.get("/readyz").status_code == 503)
    fault(api.post("/v1/run", json={"code": "1"}), 503, "stopping")
    ok(api.post(call, json={"value": 5}), 204)
    assert list(stream)[-1]["result"]["value"] == "5"
    assert server.wait(120) == 0

    operator.serve()
    api = operator.client()
    listed = [(it["id"], it["wakes_on_use"]) for it in ok(api.get("/v1/sessions"))["sessions"]]
    assert listed == [(ids[0], False), (ids[1], False), (ids[2], True)]
    for number, id in enumerate(ids, 1):
        ok(api.post(f"/v1/sessions/{id}/resume"))
        assert ok(api.post(f"/v1/sessions/{id}/run", json={"code": "n"}))["value"] == str(number)


def test_a_caller_approves_only_what_is_under_its_ceiling(operator):
    class Quiet(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    sites = [http.server.HTTPServer(("127.0.0.1", 0), Quiet) for _ in range(3)]
    for site in sites:
        threading.Thread(target=site.serve_forever, daemon=True).start()
    hosts = [f"127.0.0.1:{site.server_port}" for site in sites]
    policy = f"native = 'process'\nceiling-net = {hosts[:2]}"
    key = operator.key("new", "asker", policy=policy).stdout
    operator.serve()
    api, asked = operator.client(key), []
    code = "".join(f"curl -so /dev/null -w '%{{http_code}} ' http://{host}\n" for host in hosts)
    body = {"code": code, "lang": "bash", "policy": {"approve": "ask"}}
    for event in events(api, "/v1/run", body):
        if event["type"] == "approval":
            assert ok(api.get("/v1/approvals"))["approvals"][0]["id"] == event["id"]
            asked.append(event["subject"])
            ok(api.post(f"/v1/approvals/{event['id']}", json={"allow": len(asked) == 1}), 204)
    assert (asked, event["result"]["stdout"]) == (hosts[:2], "204 403 403 ")


def reserved(api):
    lines = api.get("/metrics").text.splitlines()
    return next(int(it.split()[1]) >> 20 for it in lines if it.startswith("rung_memory_reserved"))


def test_a_sessions_memory_stays_counted_and_a_full_key_can_still_pause(operator):
    key = operator.key("new", "small", "--max-memory=600M", "--max-paused=1").stdout
    operator.serve()
    api = operator.client(key)
    one, two = (f"/v1/sessions/{ok(api.post('/v1/sessions'), 201)['id']}" for _ in range(2))
    ok(api.post(f"{one}/run", json={"code": "kept = bytearray(100 << 20)"}))
    assert ok(api.post(f"{one}/run", json={"code": "", "timeout": 0}))["status"] == "denied"
    eventually(lambda: 100 < reserved(api) < 110)
    fault(api.post(f"{one}/fork", json={"count": 5}), 429, "600M of memory are taken")
    with ThreadPoolExecutor() as pool:
        paused = list(pool.map(lambda it: api.post(f"{it}/pause").status_code, [one, two]))
    assert sorted(paused) == [200, 429]
    ok(api.post(f"{two}/resume"))
    ok(api.post(f"{one}/pause"))
    assert reserved(api) == 2
    ok(api.post(f"{one}/resume"))
    assert 100 < reserved(api) < 110


@pytest.mark.parametrize(
    ("quota", "tier", "least", "most"), [("2G", "wasm", 525, 560), ("512M", "vm", 511, 513)]
)
def test_wasm_beside_a_vm_is_counted_and_climbs_if_it_has_no_room(
    operator: Operator, quota: str, tier: str, least: int, most: int
) -> None:
    key = operator.key("new", "team", f"--max-memory={quota}").stdout
    operator.serve()
    api = operator.client(key)
    at = f"/v1/sessions/{ok(api.post('/v1/sessions'), 201)['id']}"
    ok(api.post(f"{at}/run", json={"code": "kept = bytearray(20 << 20)"}))
    assert ok(api.post(f"{at}/commands", json={"command": "perl -e 1"}))["exit_code"] == 0
    eventually(lambda: least < reserved(api) < most)
    ok(api.post(f"{at}/pause"))
    ok(api.post(f"{at}/resume"))
    time.sleep(0.6)
    assert least < reserved(api) < most
    result = ok(api.post(f"{at}/run", json={"code": "len(kept) >> 20"}))
    assert (result["value"], result["tier"]) == ("20", tier)


def test_a_session_that_climbs_to_processes_keeps_tmp_and_drops_abandoned_calls(operator):
    key = operator.key("new", "native", policy="native = 'process'").stdout
    operator.serve()
    api = operator.client(key)
    fault(api.post("/v1/sessions", json={"on_timeout": "pause"}), 422, "cannot pause")
    at = f"/v1/sessions/{ok(api.post('/v1/sessions', json={'tools': ['f']}), 201)['id']}"
    ok(api.post(f"{at}/run", json={"code": "open('/tmp/a', 'w').write('kept')"}))
    ok(api.post(f"{at}/restart"), 204)
    body = {"command": "cat /tmp/a; sleep 1000", "background": True}
    follower = events(api, f"{at}/commands", body)
    assert [next(follower), next(follower)][1]["text"] == "kept"
    fault(api.get(f"{at}/files?path=/proc/1/environ"), 403, "permission denied")

    stream = events(api, f"{at}/run", {"code": "f()"})
    assert next(stream)["type"] == "call"
    ok(api.post(f"{at}/interrupt"), 204)
    assert list(stream)[-1]["result"]["error"]["name"] == "KeyboardInterrupt"
    eventually(lambda: ok(api.get("/v1/calls")) == {"calls": []})
