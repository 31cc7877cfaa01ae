"""The server that a process starts for itself. It ends when the pipe to its input closes."""

import atexit
import contextlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import threading
from dataclasses import dataclass

from rung._errors import Unreachable

_SECONDS_TO_END = 10


@dataclass
class _Server:
    process: "subprocess.Popen[bytes]"
    url: str
    key: str


_lock = threading.Lock()
_server: _Server | None = None
# A parent's servers are kept from the collector, which would warn that they still run.
_inherited: list[_Server] = []


def address() -> tuple[str, str]:
    """The URL and the key of this process's server, which is started if it is not running."""
    global _server
    with _lock:
        if _server is None or _server.process.poll() is not None:
            _server = _start()
        return _server.url, _server.key


def _packaged() -> str | None:
    """The program of a release's wheel, whose environment need not be on the PATH."""
    for distribution in importlib.metadata.distributions(name="rung-sandbox"):
        for file in distribution.files or []:
            if file.parts[-2:] == ("bin", "rung"):
                return shutil.which(str(file.locate()))
    return None


def _binary() -> str:
    found = os.environ.get("RUNG_BINARY") or _packaged() or shutil.which("rung")
    if not found:
        raise Unreachable(
            "there is no rung program on the PATH",
            "set RUNG_BINARY to one, or RUNG_URL and RUNG_API_KEY to a server's",
        )
    return found


def _start() -> _Server:
    binary = _binary()
    try:
        # In a session of its own, a Ctrl-C that is meant for one cell does not end it.
        process = subprocess.Popen(
            [binary, "serve", "--private"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise Unreachable(f"cannot start {binary}: {error.strerror}", "check RUNG_BINARY") from None
    assert process.stdout
    try:
        with process.stdout:
            greeting = json.loads(process.stdout.readline())
        return _Server(process, greeting["url"], greeting["key"])
    except (ValueError, KeyError, TypeError):
        _stop(process)
        raise Unreachable(
            f"{binary} did not start a server", "see what it wrote to stderr, or run `rung doctor`"
        ) from None
    except BaseException:
        _stop(process)
        raise


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    process.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_END)


@atexit.register
def _at_exit() -> None:
    if _server:
        _stop(_server.process)


def _in_child() -> None:
    """A child's copy of the pipe would keep the server running after its owner had gone."""
    global _server
    if _server and _server.process.stdin:
        _server.process.stdin.close()
        _inherited.append(_server)
    _server = None
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_in_child
    )
