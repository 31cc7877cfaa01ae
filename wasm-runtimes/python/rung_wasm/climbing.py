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
VAGUE_NEEDS = ("a Linux kernel", "a native module")

# Modules probe the system while they are preloaded, and are then told that the call is missing.
preloading = True


def climb(what: str, need: str) -> NoReturn:
    """Ends this attempt, in a way that no `except` or `finally` sees."""
    if preloading:
        raise OSError(errno.ENOSYS, f"{what} needs {need}")
    call = _outermost_library_call() or what
    detail = f" ({what})" if call != what and need in VAGUE_NEEDS else ""
    _rung.climb(f"{call} needs {need}{detail}")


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
            elif not code.co_filename.startswith("<frozen importlib"):
                name = f"{module}.{code.co_qualname.removesuffix('.__init__')}"
        elif not code.co_filename.startswith("/usr/lib/rung/"):
            break
        frame = frame.f_back
    return name
