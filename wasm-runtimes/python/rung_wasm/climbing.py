"""Leaving the wasm tier, with a reason that names what the job called."""

from __future__ import annotations

import errno
import sys

import _rung

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import NoReturn

LIBRARY_CODE = ("/usr/lib/python3.13/", "<frozen ")
IMPORT_CODE = ("/usr/lib/python3.13/importlib/__init__.py", "<frozen importlib")
VAGUE_NEEDS = ("a Linux kernel", "a native module")
PROCESS = "a process"
SOCKET = "a socket"
THREAD = "a thread"
PACKAGE = "a package of the VM's image"
# What the host is told ahead of the reason. src/host/climb.rs reads it.
KINDS = {SOCKET: "socket\x1f", THREAD: "thread\x1f"}

# Modules probe the system while they are preloaded, and are then told that the call is missing.
preloading = True


def climb(what: str, need: str, module: str = "") -> NoReturn:
    """Ends this attempt, unseen by any `except` or `finally`. `module` names a lacking package."""
    if preloading:
        raise OSError(errno.ENOSYS, f"{what} needs {need}")
    call = _outermost_library_call() or what
    detail = f" ({what})" if call != what and need in VAGUE_NEEDS else ""
    kind = f"package {module}\x1f" if module else KINDS.get(need, "")
    _rung.climb(f"{kind}{call} needs {need}{detail}")


def climber(what: str, need: str) -> Callable[..., NoReturn]:
    """A stand-in for the function `what`."""

    def call(*args: object, **kwargs: object) -> NoReturn:
        climb(what, need)

    call.__name__ = call.__qualname__ = what.rpartition(".")[2]
    return call


def _outermost_library_call() -> str | None:
    """The standard library's function that the job's own code called to get here."""
    name = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        code = frame.f_code
        if code.co_filename.startswith(LIBRARY_CODE):
            module = str(frame.f_globals.get("__name__"))
            if code.co_name == "<module>":
                name = f"import {module}"
            elif not code.co_filename.startswith(IMPORT_CODE):
                name = f"{module}.{code.co_qualname.removesuffix('.__init__')}"
        elif not code.co_filename.startswith("/usr/lib/rung/"):
            break
        frame = frame.f_back
    return name
