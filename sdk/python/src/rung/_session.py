"""A session: interpreters, commands and files, kept from call to call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import httpx

from rung._api import given, segment
from rung._commands import AsyncCommand, Transcript
from rung._errors import NotFound
from rung._files import AsyncFiles
from rung._host import Host, OnEvent, OnText
from rung._types import (
    CommandInfo,
    CommandResult,
    Result,
    Secret,
    SessionInfo,
    build,
    parse_session,
)


class AsyncSession:
    """Interpreters that share files. Its `with` block removes it, unless you paused it."""

    def __init__(self, host: Host, id: str) -> None:
        self.id = id
        self._host = host
        self._api = host.api
        self._base = f"/v1/sessions/{segment(id)}"
        self.files = AsyncFiles(self._api, self._base)

    def __repr__(self) -> str:
        return f"<rung session {self.id}>"

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with suppress(NotFound):
            info = await self.info()
            if info.state != "paused" or info.wakes_on_use:
                await self.remove()

    async def run(
        self,
        code: str,
        *,
        lang: Literal["python", "js", "ts", "bash"] | None = None,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | str | None = None,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_event: OnEvent | None = None,
    ) -> Result:
        """Runs a cell. Ctrl-C, cancellation or a callback's exception interrupts it.

        `lang` is the session's unless it is given. Each language has an interpreter of its own,
        and `context` names a further one, which starts with its first cell.
        """
        host = replace(self._host, on_stdout=on_stdout, on_stderr=on_stderr, on_event=on_event)
        body = given(code=code, lang=lang, context=context, env=dict(env or {}), timeout=timeout)
        return await host.run(f"{self._base}/run", body)

    async def interrupt(self) -> None:
        """Raises `KeyboardInterrupt` in the cell that is running."""
        await self._api.call("POST", f"{self._base}/interrupt")

    async def restart(self, context: str | None = None) -> None:
        """Drops the variables of one context, or of all. The files stay."""
        await self._api.call("POST", f"{self._base}/restart", given(context=context) or None)

    async def remove_context(self, context: str) -> None:
        """Ends one context, which makes room for another. The files stay."""
        await self._api.call("DELETE", f"{self._base}/contexts", context=context)

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | str | None = None,
        root: bool = False,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_event: OnEvent | None = None,
    ) -> CommandResult:
        """Runs a shell line, or a program with its arguments, to its end. Ctrl-C kills it."""
        host = replace(self._host, on_stdout=on_stdout, on_stderr=on_stderr, on_event=on_event)
        body = _command(command, env, cwd=cwd, timeout=timeout, root=root, stream=True)
        return await Transcript(host).follow("POST", f"{self._base}/commands", body)

    async def start(
        self,
        command: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        timeout: float | str | None = None,
        root: bool = False,
        open_stdin: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> AsyncCommand:
        """Starts a command in the background. `terminal` is its rows and columns."""
        body = _command(
            command,
            env,
            cwd=cwd,
            timeout=timeout,
            root=root,
            open_stdin=open_stdin,
            terminal=terminal and {"rows": terminal[0], "columns": terminal[1]},
            background=True,
        )
        return self.command((await self._api.call("POST", f"{self._base}/commands", body))["pid"])

    def command(self, pid: int) -> AsyncCommand:
        """A command that was started earlier."""
        return AsyncCommand(self._host, self._base, pid)

    async def commands(self) -> list[CommandInfo]:
        """The commands that are running, and the last few that ended."""
        answer = await self._api.call("GET", f"{self._base}/commands")
        return [build(CommandInfo, command) for command in answer["commands"]]

    def url(self, port: int, path: str = "/") -> str:
        """Where the server passes HTTP and WebSocket on to a port in the VM. It needs the key."""
        return self._api.url + self._port(port, path)

    async def request(
        self, /, port: int, path: str = "/", *, method: str = "GET", **options: Any
    ) -> httpx.Response:
        """Sends HTTP to a port in the VM. `options` are `httpx.Request`'s. No status raises."""
        request = self._api.request(method, self._port(port, path), **options)
        return await self._api.exchange(request)

    def _port(self, port: int, path: str) -> str:
        return f"{self._base}/ports/{port:d}/{path.removeprefix('/')}"

    async def info(self) -> SessionInfo:
        """The session's state, tier, contexts and deadline."""
        return parse_session(await self._api.call("GET", self._base))

    async def fork(self, count: int = 1) -> list[AsyncSession]:
        """Live copies of the session, with the same tools and approver."""
        answer = await self._api.call("POST", f"{self._base}/fork", {"count": count})
        return [AsyncSession(self._host, copy["id"]) for copy in answer["sessions"]]

    async def pause(self) -> SessionInfo:
        """Pauses the session to the server's disk, and frees its memory."""
        return parse_session(await self._api.call("POST", f"{self._base}/pause"))

    async def resume(self, *, restart: bool = False, secrets: Sequence[Secret] = ()) -> SessionInfo:
        """Resumes the session; with `restart`, only its files. Secrets are never saved."""
        body = {"restart": restart, "secrets": list(secrets)}
        return parse_session(await self._api.call("POST", f"{self._base}/resume", body))

    async def remove(self) -> None:
        """Ends the session and deletes its files, whether it is live or paused."""
        await self._api.call("DELETE", self._base)


def _command(
    command: str | Sequence[str], env: Mapping[str, str] | None, **fields: object
) -> dict[str, object]:
    words = command if isinstance(command, str) else list(command)
    return given(command=words, env=dict(env or {}), **fields)
