"""The built-in module of c/main.c."""

from collections.abc import Callable
from typing import Any, NoReturn

def climb(reason: str, /) -> NoReturn: ...
def climb_for_memory(is_allowed: bool, /) -> None:
    """Says whether a failed allocation climbs, or raises `MemoryError`."""

def report(record: bytes, /) -> None: ...
def call(request: bytes, /) -> bytes | None: ...
def cpu_time() -> int: ...
def unrecorded_time() -> int: ...
def wait(nanoseconds: int, /) -> None: ...
def prepare_snapshot() -> None: ...
def environment() -> bytes: ...
def make_builtin(function: Callable[..., object], module: str, name: str, doc: str, /) -> Any:
    """A built-in function that calls `function`, and leaves rung's frames out of a traceback."""

def rename_digest(kind: type, name: str, /) -> None:
    """Shows a type of digest as the type `name` of OpenSSL's module."""

def set_field(record: tuple[object, ...], index: int, value: object, /) -> None:
    """Changes a record such as `sys.flags` in place."""

def reseed_sqlite() -> None:
    """Has SQLite draw a new seed when it next needs a random number."""
