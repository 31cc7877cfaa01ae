"""The few things that differ between the async client and the sync one.

All else is written once, as coroutines. With `Blocking` below them they never suspend, so `finish`
runs one on the caller's own thread, with no event loop.
"""

import asyncio
import inspect
import os
import ssl
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import httpx

T = TypeVar("T")


class Io(Protocol):
    async def send(self, request: httpx.Request) -> httpx.Response:
        """Returns once the head of the answer has come."""

    def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...

    async def read(self, response: httpx.Response) -> bytes: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def resolve(self, value: Any) -> Any:
        """What a function of the caller's gave, awaited if it must be."""

    async def call_slow(self, function: Callable[[], Any]) -> Any:
        """Calls a function of the caller's that may block."""

    async def close(self) -> None: ...


def _options(url: str) -> dict[str, Any]:
    address = httpx.URL(url)
    return {
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=32),
        # The environment's proxy could not reach this host's loopback, and must not see its key.
        "trust_env": address.host not in ("localhost", "127.0.0.1", "::1"),
        # Loading the authorities takes longer than a job.
        "verify": address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    }


class Suspending:
    def __init__(self, url: str) -> None:
        self._http = httpx.AsyncClient(**_options(url))

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self._http.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        async for chunk in response.aiter_bytes():
            yield chunk

    async def read(self, response: httpx.Response) -> bytes:
        return await response.aread()

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    async def call_slow(self, function: Callable[[], Any]) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function()
        return await self.resolve(await asyncio.to_thread(_without_stop_iteration, function))

    async def close(self) -> None:
        await self._http.aclose()


def _without_stop_iteration(function: Callable[[], Any]) -> Any:
    # A future cannot hold one, and would never be done.
    try:
        return function()
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


class Blocking:
    def __init__(self, url: str) -> None:
        self._url = url
        self._pools: dict[int, httpx.Client] = {}

    async def send(self, request: httpx.Request) -> httpx.Response:
        # After a fork, two processes must not talk on one connection.
        pid = os.getpid()
        pool = self._pools.get(pid) or self._pools.setdefault(
            pid, httpx.Client(**_options(self._url))
        )
        return pool.send(request, stream=True)

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        for chunk in response.iter_bytes():
            yield chunk

    async def read(self, response: httpx.Response) -> bytes:
        return response.read()

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def resolve(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        if not _has_loop():
            return asyncio.run(_awaited(value))
        # This thread's loop, a notebook's say, is waiting for us.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, _awaited(value)).result()

    async def call_slow(self, function: Callable[[], Any]) -> Any:
        return await self.resolve(function())

    async def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _awaited(value: Awaitable[T]) -> T:
    return await value


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine whose `Io` is `Blocking`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    coroutine.close()
    raise RuntimeError("a blocking call tried to suspend")
