"""Requests to a server: its address and key, retries, errors and streams."""

import json
import os
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from rung import _errors, _private
from rung._errors import InvalidRequest, RungError, ServerError, Unauthorized, Unreachable
from rung._io import Io
from rung._types import Event

# The server bounds a job's time, and first-time set-up takes minutes.
_TIMEOUT = httpx.Timeout(None, connect=10).as_dict()
_LONGEST_WAIT = 60.0


def locate(url: str | None, key: str | None) -> tuple[str, str]:
    """The server to use, and its key."""
    url = url or os.environ.get("RUNG_URL")
    if not url:
        return _private.address()
    if not url.startswith(("http://", "https://")):
        raise InvalidRequest(f"{url!r} is not a server's URL", "begin it with http:// or https://")
    key = (key or os.environ.get("RUNG_API_KEY", "")).strip()
    if not key:
        raise Unauthorized(f"there is no key for {url}", "pass api_key, or set RUNG_API_KEY")
    return url.rstrip("/"), key


def segment(text: str) -> str:
    """An id as one part of a path."""
    if not text.strip("."):
        raise InvalidRequest(f"{text!r} is not an id")
    return quote(text, safe="")


def given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


class Api:
    def __init__(self, url: str, key: str, retries: int, io: Io) -> None:
        self.url = url
        self.key = key
        self.io = io
        self._retries = retries

    def request(self, method: str, path: str, **options: Any) -> httpx.Request:
        request = httpx.Request(
            method, self.url + path, extensions={"timeout": _TIMEOUT}, **options
        )
        request.headers["Authorization"] = f"Bearer {self.key}"
        return request

    async def exchange(self, request: httpx.Request) -> httpx.Response:
        """The whole answer, whatever its status."""
        async with self._sent(request) as response:
            await self._read(response)
            return response

    async def fetch(self, method: str, path: str, **options: Any) -> bytes:
        async with self._accepted(self.request(method, path, **options)) as response:
            return await self._read(response)

    async def call(
        self, method: str, path: str, body: Mapping[str, object] | None = None, /, **query: object
    ) -> Any:
        answer = await self.fetch(method, path, params=query or None, **_encoded(body))
        return _decoded(answer) if answer else None

    async def stream(
        self,
        method: str,
        path: str,
        body: Mapping[str, object] | None,
        handle: Callable[[Event], Awaitable[None]],
        last: str,
    ) -> Event:
        """Hands over each event, and returns the one of type `last`. An exception hangs up."""
        final: Event | None = None
        async with (
            self._accepted(self.request(method, path, **_encoded(body))) as response,
            aclosing(self.io.chunks(response)) as chunks,
        ):
            # httpx's own lines also end at characters that JSON leaves unescaped.
            pending = bytearray()
            while chunk := await self._next(chunks):
                pending += chunk
                if b"\n" not in chunk:
                    continue
                *lines, pending = pending.split(b"\n")
                for event in map(_decoded, filter(None, lines)):
                    if event["type"] == "error":
                        raise _errors.from_json(event["error"])
                    if event["type"] == last:
                        final = event
                    elif event["type"] != "keepalive":
                        await handle(event)
        if final is None:
            raise Unreachable(f"{self.url} hung up before the job's end")
        return final

    async def _next(self, chunks: AsyncIterator[bytes]) -> bytes:
        with self._reaching():
            return await anext(chunks, b"")

    async def _read(self, response: httpx.Response) -> bytes:
        with self._reaching():
            return await self.io.read(response)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            cause = str(error) or type(error).__name__
            hint = "check that `rung serve` is running there"
            raise Unreachable(f"cannot talk to {self.url}: {cause}", hint) from error

    @asynccontextmanager
    async def _sent(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        with self._reaching():
            response = await self.io.send(request)
        try:
            yield response
        finally:
            await self.io.release(response)

    @asynccontextmanager
    async def _accepted(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        """Only a 429 is sent again, since only then is it certain that nothing was done."""
        retries = 0
        while True:
            async with self._sent(request) as response:
                if response.is_success:
                    yield response
                    return
                await self._read(response)
            if response.status_code != 429 or retries >= self._retries:
                raise _refusal(response)
            await self.io.sleep(_wait(response, retries))
            retries += 1


def _encoded(body: Mapping[str, object] | None) -> dict[str, Any]:
    if body is None:
        return {}
    try:
        content = json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidRequest(f"a value is not JSON: {error}") from None
    return {"content": content, "headers": {"Content-Type": "application/json"}}


def _decoded(text: bytes | bytearray) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ServerError(f"the answer is not JSON: {bytes(text[:200])!r}") from None


def _refusal(response: httpx.Response) -> RungError:
    try:
        return _errors.from_json(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        kind = _errors.Busy if response.status_code == 429 else ServerError
        return kind(f"{response.url} answered {response.status_code}: {response.text[:200]}")


def _wait(response: httpx.Response, retries: int) -> float:
    asked = response.headers.get("Retry-After", "")
    seconds = int(asked) if asked.isdecimal() else 2**retries
    # Clients that were refused together should not come back together.
    return min(seconds, _LONGEST_WAIT) * random.uniform(1, 1.25)
