"""A server: one-shot jobs, its sessions, and what its jobs wait for."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from rung._api import Api, given, locate, segment
from rung._host import Host, OnApproval, OnEvent, OnText, by_name
from rung._io import Io, Suspending
from rung._session import AsyncSession
from rung._types import (
    Approval,
    Policy,
    Result,
    SessionInfo,
    ToolCall,
    Tools,
    build,
    check_collected,
    parse_session,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncClient:
    """The server at `url` or `RUNG_URL`, or else this process's own. It is for one asyncio loop.

    A request that is refused with 429 is sent again up to `retries` times.
    """

    _io: Callable[[str], Io] = Suspending

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 5
    ) -> None:
        self.url, self.api_key = locate(url, api_key)
        self._api = Api(self.url, self.api_key, retries, type(self)._io(self.url))

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes its connections. Its sessions stay on the server."""
        await self._api.io.close()

    async def run(
        self,
        code: str | bytes,
        *,
        lang: Literal["python", "js", "ts", "bash"] = "python",
        args: Sequence[str] = (),
        stdin: str = "",
        files: Mapping[str, str | bytes] | None = None,
        collect: bool = False,
        tools: Tools = (),
        on_approval: OnApproval | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_event: OnEvent | None = None,
        **policy: Unpack[Policy],
    ) -> Result:
        """Runs code in a fresh sandbox. Bytes are a WASI program, whatever `lang` is.

        `files` are put in its working directory, and `collect` brings back those that it writes,
        or raises `Truncated` if they come to more than `max_output`.
        Each of `tools` is a global function there, which runs here.
        """
        host = Host(self._api, by_name(tools), on_approval, on_stdout, on_stderr, on_event)
        body = host.settings(policy) | {
            "code": code if isinstance(code, str) else base64.b64encode(code).decode(),
            "lang": lang if isinstance(code, str) else "wasi",
            "args": list(args),
            "stdin": stdin,
            "files": [_file(name, content) for name, content in (files or {}).items()],
            "collect": collect,
        }
        result = await host.run("/v1/run", body)
        return check_collected(result) if collect else result

    async def session(
        self,
        *,
        lang: Literal["python", "js", "ts"] = "python",
        tools: Tools = (),
        on_approval: OnApproval | None = None,
        metadata: Mapping[str, str] | None = None,
        on_timeout: Literal["remove", "pause"] | None = None,
        **policy: Unpack[Policy],
    ) -> AsyncSession:
        """Opens a session, whose variables and files last from cell to cell."""
        host = Host(self._api, by_name(tools), on_approval)
        body = host.settings(policy) | given(metadata=dict(metadata or {}), on_timeout=on_timeout)
        body["lang"] = lang
        return AsyncSession(host, (await self._api.call("POST", "/v1/sessions", body))["id"])

    async def attach(
        self, id: str, *, tools: Tools = (), on_approval: OnApproval | None = None
    ) -> AsyncSession:
        """A session that exists, live or paused. Give it the tools that it was opened with."""
        session = AsyncSession(Host(self._api, by_name(tools), on_approval), id)
        await session.info()
        return session

    async def sessions(self) -> list[SessionInfo]:
        """This key's sessions, oldest first."""
        answer = await self._api.call("GET", "/v1/sessions")
        return [parse_session(session) for session in answer["sessions"]]

    async def approvals(self) -> list[Approval]:
        """What this key's jobs are waiting to be allowed."""
        answer = await self._api.call("GET", "/v1/approvals")
        return [build(Approval, approval) for approval in answer["approvals"]]

    async def approve(self, id: str, allow: bool) -> None:
        """Answers one of `approvals`."""
        await self._api.call("POST", f"/v1/approvals/{segment(id)}", {"allow": allow})

    async def calls(self) -> list[ToolCall]:
        """The calls of tools that this key's jobs are waiting on."""
        answer = await self._api.call("GET", "/v1/calls")
        return [build(ToolCall, call) for call in answer["calls"]]

    async def answer(self, id: str, value: object = None, *, error: str | None = None) -> None:
        """Answers one of `calls`, with a value or with the text of a `ToolError`."""
        body = {"value": value} if error is None else {"error": error}
        await self._api.call("POST", f"/v1/calls/{segment(id)}", body)

    async def metrics(self) -> str:
        """The server's metrics, in Prometheus's format."""
        return (await self._api.fetch("GET", "/metrics")).decode()

    async def is_ready(self) -> bool:
        """Whether the server is set up and takes jobs."""
        return (await self._api.exchange(self._api.request("GET", "/readyz"))).is_success


def _file(name: str, content: str | bytes) -> dict[str, str]:
    if isinstance(content, str):
        return {"name": name, "content": content}
    return {"name": name, "content_base64": base64.b64encode(content).decode()}
