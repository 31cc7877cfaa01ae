"""`rung mcp` and `/mcp`, driven by the official client."""

import asyncio
import base64
import os
import re
import subprocess
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import wraps
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, ElicitResult, ImageContent, TextContent

BINARY, URL, KEY = (os.environ[f"RUNG_{name}"] for name in ("BINARY", "URL", "API_KEY"))
NEWEST, LAST_WITH_HANDSHAKE = "2026-07-28", "2025-11-25"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ACCEPT = {"Accept": "application/json, text/event-stream"}


def in_loop(test: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    @wraps(test)
    def run(**arguments: object) -> None:
        asyncio.run(asyncio.wait_for(test(**arguments), 600))

    return run


def over_stdio(*options: str, env: dict[str, str] | None = None, **settings: Any) -> Client:
    variables = {**os.environ, **(env or {})}
    command = StdioServerParameters(command=BINARY, args=["mcp", *options], env=variables)
    return Client(command, **settings)


@asynccontextmanager
async def over_http(path: str = "/mcp", key: str = KEY, **settings: Any) -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(headers=bearer(key), timeout=300, trust_env=False) as http,
        Client(streamable_http_client(URL + path, http_client=http), **settings) as client,
    ):
        yield client


def bearer(key: str = KEY) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def plain_http() -> httpx.Client:
    # The server hangs up after it has refused a request without reading its body.
    headers = ACCEPT | bearer() | {"Connection": "close"}
    return httpx.Client(base_url=URL, headers=headers, timeout=60, trust_env=False)


def text_of(result: CallToolResult) -> str:
    return "".join(part.text for part in result.content if isinstance(part, TextContent))


def images_of(result: CallToolResult) -> list[tuple[str, str]]:
    return [(it.mime_type, it.data) for it in result.content if isinstance(it, ImageContent)]


async def call(client: Client, tool: str = "run_code", **arguments: Any) -> CallToolResult:
    while "first-time set-up goes on" in text_of(result := await client.call_tool(tool, arguments)):
        pass
    return result


async def works(client: Client, tool: str = "run_code", **arguments: Any) -> str:
    result = await call(client, tool, **arguments)
    assert not result.is_error, text_of(result)
    return text_of(result)


async def fails(client: Client, tool: str = "run_code", **arguments: Any) -> str:
    result = await call(client, tool, **arguments)
    assert result.is_error, text_of(result)
    return text_of(result)


def ids_of(name: str) -> list[str]:
    """The server's sessions in which `mark` was run with this name."""
    with plain_http() as http:
        ids = [
            it["id"] for it in http.get("/v1/sessions").json()["sessions"] if it["tier"] == "wasm"
        ]
        return [id for id in ids if http.get(f"/v1/sessions/{id}/stat?path={name}").is_success]


async def mark(client: Client, name: str) -> str:
    await works(client, "write_file", path=name, content="")
    [id] = ids_of(name)
    return id


@contextmanager
def site(pages: dict[str, bytes]) -> Iterator[tuple[str, list[str]]]:
    """A server on loopback: its address, and the paths that it was asked for."""
    asked: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append(self.path)
            body = pages.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def fetch(address: str) -> str:
    return f"curl -sS --noproxy '' http://{address}/"


@pytest.mark.parametrize(
    ("connect", "version"),
    [
        (over_stdio, NEWEST),
        (lambda: over_stdio(mode="legacy"), LAST_WITH_HANDSHAKE),
        (over_http, LAST_WITH_HANDSHAKE),
    ],
    ids=["stdio", "stdio-handshake", "http"],
)
@in_loop
async def test_each_connection_has_a_session(connect: Callable[[], Any], version: str) -> None:
    async with connect() as client, connect() as other:
        assert client.protocol_version == version
        names = " ".join(tool.name for tool in (await client.list_tools()).tools)
        assert names == (
            "run_code run_command install_packages restart_interpreter "
            "read_file write_file list_files"
        )
        first = await works(client, code="x = 41\nprint('hello')")
        assert first.startswith("hello\n[rung] This session is new")
        assert await works(client, code="x + 1") == "42"
        assert (await fails(other, code="x")).count("NameError") == 1
        assert "is new" in await works(client, code="x = 1", session="second")
        assert await works(client, code="x", session="second") == "1"
        assert await works(client, code="x") == "41"


@pytest.mark.parametrize("way", [{"path": "/mcp?stateless"}, {"mode": NEWEST}], ids=str)
@in_loop
async def test_without_connections_a_session_goes_by_its_name(way: dict[str, str]) -> None:
    async with over_http(**way) as client:
        assert client.protocol_version == NEWEST
        [name] = re.findall(r'"session": "(\w+)"', await works(client, code="x = 7"))
        assert await works(client, code="x", session=name) == "7"
        assert "NameError" in await fails(client, code="x")


@in_loop
async def test_files_and_images() -> None:
    async with over_http() as client:
        assert "is empty" in await works(client, "list_files")
        await works(client, "write_file", path="a/é.txt", content="né\n")
        assert (await works(client, code="open('a/é.txt').read()")).startswith("'né\\n'")
        assert await works(client, "read_file", path="a/é.txt") == "né\n"
        assert await works(client, "list_files") == "a/"
        assert await works(client, "list_files", path="a") == "é.txt  (4 bytes)"
        assert "list_files" in await fails(client, "read_file", path="missing")
        assert "list_files" in await fails(client, "read_file", path="a")

        pixel = [("image/png", PIXEL)]
        await works(client, "write_file", path="dot", content=PIXEL, encoding="base64")
        assert images_of(await call(client, "read_file", path="dot")) == pixel
        shown = "class Dot:\n  def _repr_png_(self): return open('dot', 'rb').read()\nDot()"
        assert images_of(await call(client, code=shown)) == pixel
        saved = await call(client, code="import shutil; shutil.copy('dot', 'dot.png');")
        assert images_of(saved) == pixel and 'created "dot.png"' in text_of(saved)
        assert "left out" in await works(client, code="display({'image/png': '?'}, raw=True)")
        zeros = base64.b64encode(bytes(9)).decode()
        await works(client, "write_file", path="zeros", content=zeros, encoding="base64")
        assert "binary" in await fails(client, "read_file", path="zeros")


@in_loop
async def test_long_output_is_cut_and_the_rest_can_be_read() -> None:
    async with over_http() as client:
        await works(client, code="")
        text = await works(client, code="for i in range(9000): print(i, '€')")
        assert text.startswith("0 €\n") and text.endswith("8999 €\n") and len(text) < 17_000
        [path] = re.findall(r"Search (\S+),", text)
        whole, offsets = "", ["0"]
        while offsets:
            piece = await works(client, "read_file", path=path, offset=int(offsets[0]))
            offsets = re.findall(r"Read on with offset (\d+)", piece)
            whole += piece.partition("[rung]")[0]
        assert whole.replace("\n", "") == "".join(f"{i} €" for i in range(9000))


@in_loop
async def test_python_and_javascript_keep_their_variables_side_by_side() -> None:
    async with over_stdio("--tier", "wasm") as client:
        await works(client, code="const a = 6; fs.writeFileSync('n', '5')", language="js")
        assert await works(client, code="a * 7", language="js") == "42"
        assert await works(client, code="a = open('n').read(); a") == "'5'"
        assert await works(client, code="const b: number = a + 1; b", language="ts") == "7"
        assert await works(client, code="a * b", language="js") == "42"
        assert await works(client, code="a") == "'5'"


@in_loop
async def test_a_command_leaves_python_and_javascript_in_wasm() -> None:
    async with over_http() as client:
        id = await mark(client, "three-ways-mark")
        await works(client, code="kept = 41; open('from-python', 'w').write('p')")
        assert await works(client, "run_command", command="tr p q < from-python") == "q"
        assert ids_of("three-ways-mark") == [id]
        line = "git --version; cat from-python; printf c >from-command"
        assert re.fullmatch(r"git version \S+\np", await works(client, "run_command", command=line))
        js = """
            const seen = ["from-python", "from-command"].map((it) => fs.readFileSync(it, "utf8"));
            fs.writeFileSync("from-js", "j");
            seen.join("")
        """
        assert (await works(client, code=js, language="js")).startswith("'pc'")
        python = "kept + 1, open('from-command').read(), open('from-js').read()"
        assert await works(client, code=python) == "(42, 'c', 'j')"
        assert await works(client, code="seen.length", language="js") == "2"
        assert await works(client, "run_command", command="cat from-js") == "j"
        with plain_http() as http:
            contexts = http.get(f"/v1/sessions/{id}").json()["contexts"]
        tiers = {context["id"]: context["tier"] for context in contexts}
        assert tiers == {"python": "wasm", "javascript": "wasm"}


@in_loop
async def test_each_call_is_logged_under_its_id_without_its_text(tmp_path: Path) -> None:
    variables = {**os.environ, "RUNG_LOG": "info", "RUNG_LOG_FORMAT": "json"}
    command = StdioServerParameters(command=BINARY, args=["mcp", "--tier", "wasm"], env=variables)
    with (tmp_path / "log").open("w") as log:
        async with Client(stdio_client(command, errlog=log)) as client:
            raised = await call(client, code="raise KeyError('private' + ' words')")
            refused = await call(client, "run_command", command="perl -e 'private words'")
    text = (tmp_path / "log").read_text()
    assert "private" not in text
    lines = [line for line in text.splitlines() if "tool call ended" in line]
    for result, expected in (raised, "run_code"), (refused, "unsupported"):
        assert result.meta
        [line] = (line for line in lines if result.meta["rung/request-id"] in line)
        assert expected in line, line


@in_loop
async def test_errors_say_what_to_do_next() -> None:
    async with over_stdio("--tier", "wasm", "--memory", "64M") as client:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"code": "while True: pass", "timeout": 0.2}, "a larger `timeout`"),
            ({"code": "bytes(200 << 20)"}, "smaller pieces"),
            ({"code": "import os; os.system('perl -e 1')"}, "only Python, JavaScript"),
            ({"code": "git --version", "language": "bash"}, "only Python, JavaScript"),
            ({"code": "raise ModuleNotFoundError(\"No module named 'fitz'\")"}, '["pymupdf"]'),
            ({"code": "import os; os._exit(3)"}, "variables are gone"),
            ({"code": "1", "timeout": -1}, "above 0"),
            ({"code": "1", "language": "cobol"}, "python"),
            ({"source": "1"}, "unknown field `source`"),
        ]
        for arguments, expected in cases:
            text = await fails(client, **arguments)
            assert expected in text and "--" not in text, text
        for installer in ("pip", "npm", "apt"):
            for name in ("--pre", "-e", "a\n-b", "../a", ""):
                text = await fails(client, "install_packages", **{installer: [name]})
                assert re.search("is not (the name|a requirement)", text), text
        assert "1 to 100" in await fails(client, "install_packages")
        with pytest.raises(MCPError, match="no tool is named"):
            await client.call_tool("nothing", {})


@pytest.mark.parametrize(
    "connect", [over_stdio, over_http, lambda: over_http(mode=NEWEST)], ids=["stdio", "http", "new"]
)
@in_loop
async def test_cancelling_interrupts_the_cell(connect: Callable[[], Any]) -> None:
    async with connect() as client:
        await works(client, code="import time", session="c")
        code = "try: time.sleep(999)\nexcept KeyboardInterrupt: ended = 'interrupted'"
        beat = asyncio.Event()

        async def on_progress(*_: object) -> None:
            beat.set()

        arguments = {"code": code, "session": "c"}
        task = asyncio.create_task(client.call_tool("run_code", arguments, None, on_progress))
        await beat.wait()
        task.cancel()
        # A timeout would interrupt it too, but only after this one's deadline.
        ended = await asyncio.wait_for(works(client, code="ended", session="c"), 25)
        assert ended == "'interrupted'"


@in_loop
async def test_a_lost_session_is_replaced_and_a_closed_connection_frees_its_own() -> None:
    async with over_http() as client:
        first = await mark(client, "first-mark")
        with plain_http() as http:
            http.delete(f"/v1/sessions/{first}").raise_for_status()
        assert "had expired" in await works(client, code="1")
        assert await mark(client, "second-mark") != first
    while ids_of("second-mark"):
        await asyncio.sleep(0.05)

    async with over_http() as client:
        await works(client, code="x = 1")
        notes = [await works(client, code="1", session=f"s{i}") for i in range(16)]
        assert '"s0" was removed' in notes[-1]
        assert await works(client, code="x") == "1"


@in_loop
async def test_an_idle_session_wakes_and_none_outlasts_its_process(tmp_path: Path) -> None:
    def stored() -> list[Path]:
        return list(tmp_path.glob("data/sessions/*"))

    (tmp_path / "granted").mkdir()
    (tmp_path / "granted/given").write_text("2")
    options = ("--idle-timeout", "0.2", "--dir", str(tmp_path / "granted"))
    async with over_stdio(*options, env={"RUNG_DATA": str(tmp_path / "data")}) as client:
        await works(client, code="x = 40; open('made', 'w').write('kept')")
        while not stored():
            await asyncio.sleep(0.05)
        assert await works(client, code="x + int(open('given').read())") == "42"
        assert await works(client, "read_file", path="made") == "kept"
    assert not stored()


@in_loop
async def test_http_is_guarded() -> None:
    made = subprocess.run([BINARY, "key", "new", f"mcp-{os.getpid()}"], capture_output=True)
    [other] = re.findall(r"rung_[0-9a-f]{40}", made.stdout.decode())
    me = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": me}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    listing = {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}
    with plain_http() as http:
        for headers, status in [
            ({"Authorization": "Bearer rung_wrong"}, 401),
            ({"Origin": "https://page.example"}, 403),
            ({"Origin": "http://localhost:6274"}, 200),
            ({"Host": "sandbox.example"}, 200),
        ]:
            assert http.post("/mcp", json=hello, headers=headers).status_code == status, headers
        assert http.post("/mcp", json={"padding": "a" * (16 << 20)}).status_code == 413

        mine = {"Mcp-Session-Id": http.post("/mcp", json=hello).headers["Mcp-Session-Id"]}
        for method in ("POST", "GET", "DELETE"):
            body = listing if method == "POST" else None
            answer = http.request(method, "/mcp", json=body, headers=mine | bearer(other))
            assert answer.status_code == 404
        assert "run_code" in http.post("/mcp", json=listing, headers=mine).text

        answers = [http.post("/mcp", json=hello, headers=bearer(other)).text for _ in range(257)]
        assert "serverInfo" in answers[-2] and "256 MCP connections" in answers[-1]

    async with over_http(mode=NEWEST) as client, over_http(key=other, mode=NEWEST) as stranger:
        await works(client, code="secret = 1", session="shared")
        assert "NameError" in await fails(stranger, code="secret", session="shared")


@in_loop
async def test_commands_and_installs_keep_the_variables() -> None:
    async with over_stdio() as client:
        await works(client, code="x = 40; open('n', 'w').write('5')")
        assert await works(client, "run_command", command="cat n") == "5"
        text = await fails(client, code="echo out; echo err >&2; exit 3", language="bash")
        assert text == "out\n[stderr]\nerr\n[rung] It exited with status 3."
        js = "const n = await require('fs/promises').readFile('n', 'utf8'); console.log(n * 2)"
        assert await works(client, code=js, language="js") == "10\n"
        assert "`timeout`" in await fails(client, "run_command", command="sleep 99", timeout=1)
        text = await works(client, "run_command", command="seq 20000")
        assert text.endswith("\n20000\n") and "bytes are left out" in text

        line = {"command": "echo $$ >pid; exec sleep 999"}
        task = asyncio.create_task(client.call_tool("run_command", line))
        await works(client, "run_command", command="until [ -s pid ]; do sleep .1; done")
        task.cancel()
        gone = "while kill -0 $(cat pid); do sleep .1; done"
        await works(client, "run_command", command=gone, timeout=25)

        # A real installer takes half a minute under emulation, so a mock is first on the PATH.
        mock = '#!/bin/sh\necho "$@" >/tmp/arguments; case "$*" in *missing*) exit 1; esac'
        await works(client, "write_file", path="/usr/local/bin/npm", content=mock)
        await works(client, "run_command", command="chmod +x /usr/local/bin/npm")
        assert "Installed" in await works(client, "install_packages", npm=["a", "@b/c@1"])
        assert (await works(client, "read_file", path="/tmp/arguments")).endswith("-- a @b/c@1\n")
        assert "could not install" in await fails(client, "install_packages", npm=["missing"])
        assert (await works(client, code="x + 2")).startswith("42")

        # JavaScript, which is still in wasm, finds what npm would have installed.
        path = "/usr/local/node_modules/installed.js"
        await works(client, "write_file", path=path, content="exports.value = 2")
        js = "require('installed').value * n"
        assert await works(client, code=js, language="js") == "10"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@in_loop
async def test_approvals_are_put_to_the_user(mode: str) -> None:
    questions: list[str] = []
    with ExitStack() as stack:
        (good, _), (bad, reached) = (stack.enter_context(site({"/": b"hi"})) for _ in range(2))

        async def user(_: object, form: Any) -> ElicitResult:
            questions.append(form.message)
            if mode == "legacy" and len(questions) == 1:
                first.cancel()
                await asyncio.Event().wait()
            return ElicitResult(action="accept" if good in form.message else "decline")

        async with over_stdio("--approve", "ask", mode=mode, elicitation_callback=user) as client:
            code = f"import os; os.system({'; '.join(map(fetch, (good, bad)))!r})"
            tool = {"tool": "run_command", "command": f"{fetch(good)}; {fetch(bad)}"}
            if mode == "legacy":
                # Its question stays open, and must not hold up the next call's.
                first = asyncio.create_task(works(client, **tool))
                await asyncio.wait([first])
            text = await works(client, **({"code": code} if mode == "auto" else tool))
    assert text.startswith("hi") and f"did not let the code connect to {bad}" in text
    assert len(questions) == (3 if mode == "legacy" else 2) and not reached


@in_loop
async def test_a_client_that_cannot_ask_is_told_so() -> None:
    with site({"/": b"hi"}) as (address, reached):
        async with over_stdio("--approve", "ask") as client:
            text = text_of(await call(client, "run_command", command=fetch(address)))
    assert "lacks elicitation" in text and not reached
