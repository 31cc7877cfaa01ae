"""A server's log: what an operator finds there from a request's id, and what is never there."""

# The fixture `operator` is imported, and each test names it again.
# ruff: noqa: F811

import json
import socket
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import httpx
import pytest
from test_http import events, ok
from test_serve import Operator, Server, operator  # noqa: F401

ID = "Rung-Request-Id"
SECRET = "hush-hush"


class BrokenIndex(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(500)


@pytest.fixture
def broken_index() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), BrokenIndex) as index:
        threading.Thread(target=index.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{index.server_port}/simple"
        index.shutdown()


def entries(server: Server, request_id: str) -> list[dict[str, Any]]:
    """What a JSON log has of one request, once that has ended."""
    server.logged(request_id, "request ended")
    logged = [json.loads(line) for line in server.log().split("\n")[:-1]]
    request = {"name": "request", "id": request_id}
    return [entry for entry in logged if request in entry.get("spans", [])]


def test_a_failed_jobs_id_leads_to_the_step_that_failed_and_why(
    operator: Operator, broken_index: str
) -> None:
    key = operator.key("new", "team", policy="native = 'process'").stdout
    operator.env["RUNG_PIP_INDEX"] = broken_index
    server = operator.serve("--log-format=json")
    body = {"code": "1", "policy": {"pip": ["a-package-that-is-not-cached"]}}
    response = operator.client(key).post("/v1/run", json=body)
    result = ok(response)
    assert result["status"] == "failed" and result["id"] == response.headers[ID], result

    *steps, last = entries(server, result["id"])
    [failure] = [entry for entry in steps if entry["spans"][-1]["name"] == "install"][-1:]
    assert [span["name"] for span in failure["spans"]] == ["request", "job", "attempt", "install"]
    assert "answered 500" in failure["error"], failure
    expected = {"level": "ERROR", "route": "/v1/run", "key": "team", "result": "failed"}
    assert expected.items() <= last.items(), last


def test_a_fault_of_the_servers_is_logged_under_the_id_that_its_client_got(
    operator: Operator,
) -> None:
    server = operator.serve()
    api = operator.client()
    (operator.folder / "data/sessions").touch()
    session = ok(api.post("/v1/sessions"), 201)["id"]
    response = api.post(f"/v1/sessions/{session}/pause")
    error = ok(response, 500)["error"]
    assert error["request_id"] == response.headers[ID]
    line = server.logged(f"request{{id={error['request_id']}}}", "request ended")
    for part in ("ERROR", "/v1/sessions/{id}/pause", "status=500", session, error["message"]):
        assert part in line


def test_every_request_has_one_line_whatever_its_protocol_or_its_end(operator: Operator) -> None:
    server = operator.serve("--log-format=json")
    api = operator.client()
    for response, route in [
        (api.get("/v1/sessions"), "/v1/sessions"),
        (api.get("/v2/sandboxes"), "/v2/sandboxes"),
        (api.post("/mcp", content="{"), "/mcp"),
        (operator.client("rung_00").post("/v1/run"), "/v1/run"),
        (api.get("/nowhere"), None),
    ]:
        logged = entries(server, response.headers[ID])
        [line] = [entry for entry in logged if entry["message"] == "request ended"]
        assert (line.get("route"), line["status"]) == (route, response.status_code)
        assert "cut_short" not in line

    body = {"code": "print(1)\nwhile True: pass", "stream": True}
    with api.stream("POST", "/v1/run", json=body) as response:
        next(response.iter_lines())
    assert server.logged(response.headers[ID], '"cut_short":true')

    url = httpx.URL(operator.url)
    with socket.create_connection((url.host, url.port or 80), timeout=60) as connection:
        connection.sendall(b"this is not HTTP\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 400"
    assert server.logged("a connection was dropped")


def test_a_commands_line_has_its_exit_code(operator: Operator) -> None:
    key = operator.key("new", "team", policy="native = 'process'").stdout
    server = operator.serve()
    api = operator.client(key)
    session = ok(api.post("/v1/sessions"), 201)["id"]
    response = api.post(f"/v1/sessions/{session}/commands", json={"command": "exit 3"})
    assert server.logged(response.headers[ID], "request ended", "exit_code=3")


def test_no_secret_is_logged_and_no_text_forges_a_line(operator: Operator) -> None:
    key = operator.key("new", "team", policy="ceiling-net = ['a.test']").stdout.strip()
    operator.env["RUNG_LOG"] = "trace"
    server = operator.serve()
    api = operator.client(key)
    forged = "\n2030-01-01T00:00:00Z ERROR forged"
    policy = {"env": {"A": SECRET}, "secrets": [{"name": "B", "host": "a.test", "value": SECRET}]}
    code = f"print({SECRET + forged!r}); raise ValueError({SECRET + forged!r})"

    assert ok(api.post("/v1/run", json={"code": code, "policy": policy}))["status"] == "error"
    session = f"/v1/sessions/{ok(api.post('/v1/sessions', json={'policy': policy}), 201)['id']}"
    assert list(events(api, f"{session}/run", {"code": code, "context": "a"}))
    ok(api.post("/v1/run", json={"code": "", "policy": {"secrets": SECRET}}), 400)
    ok(api.post("/v1/run", json={"code": "", "policy": {"template": forged}}), 400)
    ok(api.get(f"{session}/ports/80/{SECRET}?token={SECRET}"), 424)
    ok(api.post(f"{session}/mkdir", json={"path": forged}), 204)
    ok(api.post(f"{session}/mkdir", json={"path": forged}), 409)
    ok(api.get(f"/{key}"), 404)
    assert api.get(f"/files?path=a&signature={SECRET}").is_client_error
    last = api.get("/v1/sessions", headers={"X-API-Key": f"rung_{SECRET}"})

    server.logged(last.headers[ID])
    log = server.log()
    assert SECRET not in log and key.removeprefix("rung_") not in log
    assert "forged" in log and forged not in log
