"""A client's commonest methods, as functions that find the server by themselves."""

import atexit
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from rung._api import locate
from rung._client import AsyncClient
from rung._sync import Client

P = ParamSpec("P")
T = TypeVar("T")


@cache
def _client(url: str, key: str) -> Client:
    client = Client(url, key)
    atexit.register(client.close)
    return client


def _on_default(method: Callable[Concatenate[Client, P], T]) -> Callable[P, T]:
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return method(_client(*locate(None, None)), *args, **kwargs)

    call.__doc__ = method.__doc__
    return call


def _on_new(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[P, Coroutine[Any, Any, T]]:
    # Connections belong to one event loop, so none is kept.
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        async with AsyncClient() as client:
            return await method(client, *args, **kwargs)

    call.__doc__ = method.__doc__
    return call


run = _on_default(Client.run)
session = _on_default(Client.session)
run_async = _on_new(AsyncClient.run)
