"""What travels between a client and a sandbox is whole, or is refused."""

import base64
import http.client
import json
import os
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from test_http import URL, cell, client, command, eventually, fault, ok

SERVER = httpx.URL(URL)
# More than the buffers between a sandbox and a client that has stopped reading.
SIZE = 24 << 20


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    policy = tmp_path_factory.mktemp("key") / "policy.toml"
    policy.write_text("native = 'process'")
    words = [os.environ["RUNG_BINARY"], "key", "new", "transfers", f"--policy={policy}"]
    key = subprocess.check_output(words, text=True).strip()
    eventually(lambda: client(key=key).get("/v1/sessions").status_code == 200)
    return key


class Sandbox:
    """A session, whose files are reached through rung's API or through E2B's."""

    def __init__(self, key, protocol, tier, disk="128M"):
        api = client(key=key)
        if protocol == "rung":
            self.id = ok(api.post("/v1/sessions", json={"policy": {"disk": disk}}), 201)["id"]
            self.route, self.method = f"/v1/sessions/{self.id}/files", "PUT"
            self.headers = {"X-API-Key": key}
        else:
            made = ok(api.post("/sandboxes", json={"templateID": "base", "timeout": 600}), 201)
            self.id = made["sandboxID"]
            self.route, self.method = "/files", "POST"
            self.headers = {
                "E2b-Sandbox-Id": self.id,
                "E2b-Sandbox-Port": "49983",
                "X-Access-Token": made["envdAccessToken"],
            }
        self.session = client(f"/v1/sessions/{self.id}", key)
        self.run("import os")
        # With "agent" Python is in the VM, and with "beside" it stays in wasm.
        if tier != "wasm":
            command(self.session, "perl -e 1")
        if tier == "agent":
            self.run("os.system('perl -e 1')")

    def close(self):
        ok(self.session.delete(str(self.session.base_url).rstrip("/")), 204)

    def run(self, code):
        result = cell(self.session, code)
        assert result["status"] == "ok", result
        return result["value"]

    def send(self, method, path, body=None, **headers):
        connection = connect()
        connection.request(method, f"{self.route}?path={path}", body, self.headers | headers)
        return connection

    def put(self, path, body):
        with closing(self.send(self.method, path, body)) as connection:
            return connection.getresponse().status

    def get(self, path):
        with closing(self.send("GET", path)) as connection:
            return connection.getresponse().read()

    def get_overtaken(self, path, code):
        """The file's distinct bytes and its length, if `code` runs once it has begun to come."""
        with closing(self.send("GET", path)) as connection:
            response = connection.getresponse()
            start = response.read(1000)
            self.run(code)
            try:
                data = start + response.read()
            except http.client.IncompleteRead:
                return "broken off"
        return [letter for letter in "AB" if letter.encode() in data], len(data)


def connect():
    connection = http.client.HTTPConnection(SERVER.host, SERVER.port, timeout=400)
    connection.connect()
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
    return connection


@pytest.fixture(
    scope="module", params=["rung wasm", "rung agent", "rung beside", "e2b wasm", "e2b agent"]
)
def sandbox(request, key):
    with closing(Sandbox(key, *request.param.split())) as sandbox:
        sandbox.is_in_wasm = request.param.endswith("wasm")
        yield sandbox
        tier = ok(sandbox.session.get(str(sandbox.session.base_url).rstrip("/")))["tier"]
        assert (tier == "wasm") == sandbox.is_in_wasm


def test_a_download_is_one_version_or_fails(sandbox):
    sandbox.put("model", b"A" * SIZE)
    replace = "with open('t', 'w') as f: f.write('B' * 9)\nos.replace('t', 'model')"
    assert sandbox.get_overtaken("model", replace) == (["A"], SIZE)
    assert sandbox.get("model") == b"B" * 9

    sandbox.put("model", b"A" * SIZE)
    append = "with open('model', 'a') as f: f.write('A')"
    assert sandbox.get_overtaken("model", append) == (["A"], SIZE)
    # With the times put back, as `cp -p` and a write through a mapping leave them.
    overwrite = f"""
before = os.stat('model')
with open('model', 'r+') as f: f.write('B'), f.seek({SIZE}), f.write('B')
os.utime('model', ns=(before.st_atime_ns, before.st_mtime_ns))"""
    whole = (["A"], SIZE + 1) if sandbox.is_in_wasm else "broken off"
    assert sandbox.get_overtaken("model", overwrite) == whole
    sandbox.run("os.remove('model')")


def test_two_uploads_at_once_leave_one_of_them(sandbox):
    bodies = [letter * (3 << 20) for letter in (b"A", b"B", b"C")]
    with ThreadPoolExecutor() as pool:
        assert set(pool.map(lambda body: sandbox.put("two/u", body), bodies)) <= {200, 204}
    assert bodies.count(sandbox.get("two/u")) == 1
    assert sandbox.run("os.listdir('two')") == "['u']"


def test_an_upload_that_stalls_or_breaks_off_leaves_the_old_file_and_no_other(sandbox):
    sandbox.put("broken/f", b"good")
    for path in "broken/f", "broken/new/f":
        partial = sandbox.send(
            sandbox.method, path, b"N" * (3 << 20), **{"Content-Length": str(5 << 20)}
        )
        with closing(partial):
            assert sandbox.get("broken/f") == b"good"
            assert sandbox.run("os.listdir('broken')") == "['f']"
            partial.sock.shutdown(socket.SHUT_WR)
            partial.sock.makefile("rb").read()
    assert sandbox.get("broken/f") == b"good"
    assert sandbox.run("os.listdir('broken')") == "['f']"


def test_an_upload_keeps_the_mode_goes_through_links_and_spares_a_reader(sandbox):
    sandbox.put("kept/real", b"old")
    sandbox.run("""
os.chmod('kept/real', 0o750), os.symlink('kept/real', 'link'), os.symlink('kept/made', 'dangling')
reader = open('link')""")
    sandbox.put("link", b"new")
    sandbox.put("dangling", b"")
    assert (sandbox.get("kept/real"), sandbox.get("kept/made")) == (b"new", b"")
    seen = "oct(os.stat('link').st_mode), os.path.islink('link'), reader.read(), reader.close()"
    assert sandbox.run(seen) == "('0o100750', True, 'old', None)"
    sandbox.run("os.chmod('kept', 0o555)")
    assert sandbox.put("link", b"in") < 300 and sandbox.get("link") == b"in"
    sandbox.run("os.chmod('link', 0o444)")
    assert (sandbox.put("link", b"no"), sandbox.get("link")) == (403, b"in")


@pytest.mark.parametrize("tier", ["wasm", "agent"])
def test_an_upload_with_no_room_leaves_the_old_file(key, tier):
    with closing(Sandbox(key, "rung", tier, disk="8M")) as sandbox:
        assert [sandbox.put("f", b"good"), sandbox.put("other", bytes(6 << 20))] == [204, 204]
        for path, size in ("f", 4 << 20), ("new/f", 4 << 20), ("f", 9 << 20):
            assert sandbox.put(path, bytes(size)) == 413
        assert sandbox.put("f", (bytes(1 << 20) for _ in range(9))) == 413
        assert sandbox.get("f") == b"good"
        assert sandbox.run("sorted(os.listdir())") == "['f', 'other']"
        assert sandbox.put("f", bytes(1 << 20)) == 204
        if tier == "wasm":
            assert sandbox.put("other", bytes(6 << 20)) == 204


def test_an_upload_is_there_for_a_replay(key):
    with closing(Sandbox(key, "rung", "wasm")) as sandbox:
        sandbox.put("n", b"1")
        sandbox.run("os.chmod('n', 0o700); lazy = (n for n in open('n').read())")
        sandbox.put("n", b"22")
        sandbox.run("later = (n for n in open('n').read())")
        command(sandbox.session, "true")
        seen = "*lazy, *later, oct(os.stat('n').st_mode)"
        assert sandbox.run(seen) == "('1', '2', '2', '0o100700')"


def test_a_slow_download_does_not_hold_a_commands_input_open(key):
    with closing(Sandbox(key, "rung", "agent")) as sandbox:
        sandbox.run(f"with open('big', 'w') as f: f.truncate({SIZE})")
        pid = command(sandbox.session, "cat", 201, background=True, open_stdin=True)["pid"]
        with closing(sandbox.send("GET", "big")) as connection:
            response = connection.getresponse()
            ok(sandbox.session.post(f"/commands/{pid}/input", json={"close": True}), 204)
            assert '"exited"' in sandbox.session.get(f"/commands/{pid}/output").text
            assert len(response.read()) == SIZE


def test_a_late_last_chunk_cuts_no_answer_and_keeps_the_connection(key):
    with closing(Sandbox(key, "e2b", "agent")) as sandbox, closing(connect()) as connection:
        process = {"cmd": "head", "args": ["-c", "512000", "/dev/zero"]}
        message = json.dumps({"process": process, "stdin": False}).encode()

        def slowly():
            yield struct.pack(">BI", 0, len(message)) + message
            time.sleep(0.05)

        link = connection.sock
        for _ in range(2):
            headers = sandbox.headers | {"Content-Type": "application/connect+json"}
            connection.request("POST", "/process.Process/Start", slowly(), headers)
            time.sleep(0.2)
            answer = connection.getresponse().read()
            assert len(answer) > 512000 and answer.endswith(b"\2\0\0\0\2{}")
        assert connection.sock is link


@pytest.mark.parametrize(
    ("path", "has_key", "status"),
    [("/v1/run", False, 401), ("/nowhere", True, 404), ("/v1/sessions/none/run", True, 404)],
)
def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(key, path, has_key, status):
    with closing(connect()) as connection:
        connection.request("POST", path, bytes(SIZE), {"X-API-Key": key} if has_key else {})
        response = connection.getresponse()
        assert (response.status, response.getheader("Connection")) == (status, "close")
        assert json.loads(response.read())["error"]["message"]


def test_a_body_without_end_is_given_up():
    with closing(connect()) as connection, pytest.raises(ConnectionError):
        connection.request("POST", "/v1/run", (bytes(1 << 20) for _ in range(2000)))


def test_the_package_gateway_is_no_port_of_a_sandbox(key):
    with closing(Sandbox(key, "e2b", "agent")) as sandbox:
        fault(sandbox.session.get("/ports/3141/"), 403, "rung's own")
        for headers in (
            {"Host": f"3141-{sandbox.id}.localhost"},
            {"Host": f"03141-{sandbox.id}.localhost"},
            {"E2b-Sandbox-Id": sandbox.id, "E2b-Sandbox-Port": "3141"},
        ):
            answer = httpx.get(URL, headers=headers, trust_env=False)
            assert answer.status_code == 403 and "rung's own" in answer.text


def test_what_collect_leaves_out_is_reported(key):
    code = """import os
os.symlink('a', 'link')
for name in 'abc': open(name, 'w').write(name * 400)"""
    body = {"code": code, "collect": True, "policy": {"max_output": 1000}}
    result = ok(client(key=key).post("/v1/run", json=body))
    a, b, c, link = result["files"]
    assert [base64.b64decode(it["content_base64"]) for it in (a, b)] == [b"a" * 400, b"b" * 400]
    assert (c["content_base64"], link["link"], result["truncated"]) == (None, "a", True)
    assert "left out 1 of the files" in result["warnings"][-1]
    result = ok(client(key=key).post("/v1/run", json=body | {"policy": {}}))
    assert (result["truncated"], result["warnings"]) == (False, [])


@pytest.mark.parametrize(
    ("code", "truncated"),
    [
        ("'x' * (2**20 - 2)", False),
        ("'x' * 2_000_000", True),
        ("raise ValueError('x' * 2_000_000)", True),
        ("display('x' * 2_000_000)", True),
    ],
)
def test_a_text_that_is_cut_sets_truncated(key, code, truncated):
    assert ok(client(key=key).post("/v1/run", json={"code": code}))["truncated"] is truncated


def test_a_table_is_whole_or_marked(key):
    with closing(Sandbox(key, "e2b", "agent")) as sandbox:

        def execute(code, **more):
            headers = sandbox.headers | {"E2b-Sandbox-Port": "49999"}
            answer = client().post("/execute", json={"code": code, **more}, headers=headers)
            lines = [json.loads(line) for line in answer.text.splitlines()]
            [result] = [line for line in lines if line["type"] == "result"]
            return result, "".join(line["text"] for line in lines if line["type"] == "stderr")

        sandbox.run("import pandas as pd")
        result, warnings = execute("pd.DataFrame({'b': range(1_100_000), 0: 1})")
        assert result["data"] == {"b": list(range(1_100_000)), "0": [1] * 1_100_000}
        assert (list(result["data"]), warnings, "json" in result) == (["b", "0"], "", False)
        result, warnings = execute("pd.DataFrame([['é,\\n'] * 201])")
        assert (list(result["data"].values()), warnings) == ([["é,\n"]] * 201, "")
        result, warnings = execute("pd.DataFrame({'a': ['x' * 10_000] * 2000})")
        assert "data" not in result and result["html"] and "no `data`" in warnings

        for rows, truncated in (1000, False), (1001, True):
            result = cell(sandbox.session, f"pd.DataFrame(range({rows}))")
            assert result["truncated"] is truncated
