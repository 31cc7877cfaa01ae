"""The blocking classes. Each method is the async one of its name, with its arguments and docs."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from rung._client import AsyncClient
from rung._commands import AsyncCommand
from rung._files import AsyncFiles
from rung._io import Blocking, finish
from rung._session import AsyncSession

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")


def _converting(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], convert: Callable[[T], U]
) -> Callable[Concatenate[Any, P], U]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> U:
        return convert(finish(method(self._inner, *args, **kwargs)))

    return call


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    return _converting(method, lambda result: result)


class Files:
    """A session's files. A relative path starts at its working directory."""

    def __init__(self, inner: AsyncFiles) -> None:
        self._inner = inner

    read = _blocking(AsyncFiles.read)
    read_text = _blocking(AsyncFiles.read_text)
    write = _blocking(AsyncFiles.write)
    stat = _blocking(AsyncFiles.stat)
    exists = _blocking(AsyncFiles.exists)
    list = _blocking(AsyncFiles.list)
    mkdir = _blocking(AsyncFiles.mkdir)
    move = _blocking(AsyncFiles.move)
    remove = _blocking(AsyncFiles.remove)


class Command:
    """A command in the background. It runs on whether or not anybody waits for it."""

    def __init__(self, inner: AsyncCommand) -> None:
        self._inner = inner
        self.pid = inner.pid

    wait = _blocking(AsyncCommand.wait)
    write = _blocking(AsyncCommand.write)
    signal = _blocking(AsyncCommand.signal)
    kill = _blocking(AsyncCommand.kill)
    resize = _blocking(AsyncCommand.resize)


def _sessions(copies: list[AsyncSession]) -> list[Session]:
    return [Session(copy) for copy in copies]


class Session:
    """Interpreters that share files. Its `with` block removes it, unless you paused it."""

    def __init__(self, inner: AsyncSession) -> None:
        self._inner = inner
        self.id = inner.id
        self.files = Files(inner.files)

    def __repr__(self) -> str:
        return repr(self._inner)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        finish(self._inner.__aexit__(*exception))

    def command(self, pid: int) -> Command:
        """A command that was started earlier."""
        return Command(self._inner.command(pid))

    def url(self, port: int, path: str = "/") -> str:
        """Where the server passes HTTP and WebSocket on to a port in the VM. It needs the key."""
        return self._inner.url(port, path)

    run = _blocking(AsyncSession.run)
    interrupt = _blocking(AsyncSession.interrupt)
    restart = _blocking(AsyncSession.restart)
    remove_context = _blocking(AsyncSession.remove_context)
    exec = _blocking(AsyncSession.exec)
    start = _converting(AsyncSession.start, Command)
    commands = _blocking(AsyncSession.commands)
    request = _blocking(AsyncSession.request)
    info = _blocking(AsyncSession.info)
    fork = _converting(AsyncSession.fork, _sessions)
    pause = _blocking(AsyncSession.pause)
    resume = _blocking(AsyncSession.resume)
    remove = _blocking(AsyncSession.remove)


class _NeverSuspending(AsyncClient):
    _io = Blocking


class Client:
    """The server at `url` or `RUNG_URL`, or else this process's own. Threads can share it.

    A request that is refused with 429 is sent again up to `retries` times.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 5
    ) -> None:
        self._inner = _NeverSuspending(url, api_key, retries=retries)
        self.url = self._inner.url
        self.api_key = self._inner.api_key

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    close = _blocking(AsyncClient.close)
    run = _blocking(AsyncClient.run)
    session = _converting(AsyncClient.session, Session)
    attach = _converting(AsyncClient.attach, Session)
    sessions = _blocking(AsyncClient.sessions)
    approvals = _blocking(AsyncClient.approvals)
    approve = _blocking(AsyncClient.approve)
    calls = _blocking(AsyncClient.calls)
    answer = _blocking(AsyncClient.answer)
    metrics = _blocking(AsyncClient.metrics)
    is_ready = _blocking(AsyncClient.is_ready)
