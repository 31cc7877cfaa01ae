"""The host's tools, as functions. The host's side is tiers/src/tools.rs."""

import _imp
import json
from typing import Any

# guest/wire has the same three.
GATEWAY = ("127.0.0.1", 3141)
PATH = b"/tools"
MAX_CALL = 4 << 20


class ToolError(RuntimeError):
    """A tool failed, or the host would not call it."""


class Tool:
    """Calls the host's function of this name. Its arguments and its value are JSON."""

    def __init__(self, name: str) -> None:
        self.__name__ = self.__qualname__ = name

    def __repr__(self) -> str:
        return f"<tool {self.__name__}>"

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        call = {"name": self.__name__, "args": args, "kwargs": kwargs}
        request = json.dumps(call, allow_nan=False, ensure_ascii=False).encode()
        if len(request) > MAX_CALL:
            raise ToolError(f"the arguments of {self.__name__} are over {MAX_CALL >> 20} MiB")
        answer = json.loads(_exchange(request) or '{"error": "the call was interrupted"}')
        if "error" in answer:
            raise ToolError(f"{self.__name__}: {answer['error']}")
        return answer["value"]


def _exchange(request: bytes) -> bytes | None:
    if _imp.is_builtin("_rung"):
        import _rung

        return _rung.call(request)
    # `socket` and `http.client` take far longer to import than a call takes.
    import _socket

    connection = _socket.socket()
    try:
        connection.settimeout(None)
        connection.connect(GATEWAY)
        head = b"POST %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n" % (PATH, len(request))
        connection.sendall(head + request)
        response = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    finally:
        connection.close()
    return response.partition(b"\r\n\r\n")[2]
