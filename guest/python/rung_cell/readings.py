"""Returns a rerun in the VM the clock readings and entropy that the wasm attempt saw.

The record comes from wasm-runtimes/src/host/readings.rs. Each kind is given out in order, through
stand-ins for the functions that read it, which go back to the real thing when it runs out. The
sleeps that the attempt slept are skipped.
"""

from __future__ import annotations

import os
import sys
import time

from rung_cell import generators
from rung_cell.records import parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SECOND = 1_000_000_000
# The bytes that seed a generator; rung_wasm/library.py takes as many.
SEED = 32
SUBPROCESS = "/usr/lib/python3.13/subprocess.py"

_real_wall, _real_monotonic = time.time_ns, time.monotonic_ns
_real_processor, _real_entropy = time.process_time_ns, os.urandom
_left: dict[bytes, memoryview] = {}
_offsets = {b"monotonic": 0, b"processor": 0}
_installed: set[bytes] = set()


def repeat(record: bytes, is_first: bool = False, is_cell: bool = False) -> None:
    """Drops what is left, and gives out `record`."""
    _left.clear()
    _left.update((kind, memoryview(data)) for kind, data in parse(record))
    if origin := _left.pop(b"origin", None):
        continue_from(int.from_bytes(origin, "little"))
    if is_first and (seed := _take(b"entropy", SEED)):
        generators.watch()
        generators.reseed_job(seed)
    # An early cell may take hold of a function that only a later one calls.
    for kind in INSTALLERS:
        if is_cell or _left.get(kind):
            _install(kind)


def continue_from(origin: int) -> None:
    """Lets the monotonic clock go on from wasm's, which was zero at the wall time `origin`."""
    _offsets[b"monotonic"] = _real_wall() - origin - _real_monotonic()
    _install(b"monotonic")


def continue_clocks(origin: int, processor: int) -> None:
    """Lets both clocks go on from a session's in wasm, which had used `processor` nanoseconds."""
    continue_from(origin)
    _offsets[b"processor"] = processor - _real_processor()
    _install(b"processor")


def _install(kind: bytes) -> None:
    if kind not in _installed:
        _installed.add(kind)
        INSTALLERS[kind]()


def _take(kind: bytes, size: int) -> bytes:
    rest = _left.get(kind)
    if not rest:
        return b""
    _left[kind] = rest[size:]
    return bytes(rest[:size])


def _wall() -> int:
    # In wasm, `logging` was imported long before the job began.
    caller = sys._getframe(3).f_code
    is_import = caller.co_name == "<module>" and caller.co_filename.endswith(
        "3/logging/__init__.py"
    )
    return int.from_bytes(b"" if is_import else _take(b"wall", 8), "little") or _real_wall()


def _monotonic() -> int:
    # How often `subprocess` reads the clock depends on its children, so wasm records none of that.
    is_timeout = sys._getframe(3).f_code.co_filename == SUBPROCESS
    reading = int.from_bytes(b"" if is_timeout else _take(b"monotonic", 8), "little")
    return reading or _real_monotonic() + _offsets[b"monotonic"]


def _processor() -> int:
    if reading := int.from_bytes(_take(b"processor", 8), "little"):
        _offsets[b"processor"] = reading - _real_processor()
    return reading or _real_processor() + _offsets[b"processor"]


def _seconds(nanoseconds: int) -> float:
    """Rounds as CPython does."""
    return float(nanoseconds // SECOND) if nanoseconds % SECOND == 0 else nanoseconds / 1e9


class StandIn:
    """Like the built-in function that it replaces, it does not bind as a method."""

    def __init__(self, real: Any, call: Callable[..., object]) -> None:
        self.__wrapped__, self._call = real, call
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(real, name))

    def __call__(self, /, *args: object, **options: object) -> object:
        return self._call(*args, **options)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str:
        return str(self.__wrapped__.__name__)


def _replace(name: str, call: Callable[..., object]) -> None:
    setattr(time, name, StandIn(getattr(time, name), call))


def _replace_clock(name: str, read: Callable[[], int]) -> None:
    _replace(name, lambda: _seconds(read()))
    _replace(f"{name}_ns", lambda: read())


def _install_wall() -> None:
    _replace_clock("time", _wall)
    localtime, asctime, strftime = time.localtime, time.asctime, time.strftime

    def of_seconds(real: Callable[[float], object]) -> Callable[..., object]:
        return lambda seconds=None, /: real(_wall() // SECOND if seconds is None else seconds)

    for name in ("localtime", "gmtime", "ctime"):
        _replace(name, of_seconds(getattr(time, name)))
    _replace("asctime", lambda *given: asctime(*(given or [localtime(_wall() // SECOND)])))
    _replace("strftime", lambda form, *at: strftime(form, *(at or [localtime(_wall() // SECOND)])))
    _install_datetime()


def _install_datetime() -> None:
    # The job may have a `datetime.py` of its own.
    import _datetime as datetime
    import gc

    def now(cls: type[datetime.datetime], tz: datetime.tzinfo | None = None) -> datetime.datetime:
        seconds, nanoseconds = divmod((lambda: _wall())(), SECOND)
        return cls.fromtimestamp(seconds + nanoseconds // 1000 / 1e6, tz)

    def utcnow(cls: type[datetime.datetime]) -> datetime.datetime:
        import warnings

        warnings.warn(UTCNOW_WARNING, DeprecationWarning, stacklevel=2)
        return now(cls, datetime.UTC).replace(tzinfo=None)

    # The type is immutable, but not the dictionary behind it.
    [members] = gc.get_referents(vars(datetime.datetime))
    members.update(now=classmethod(now), utcnow=classmethod(utcnow))
    sys._clear_internal_caches()


UTCNOW_WARNING = (
    "datetime.datetime.utcnow() is deprecated and scheduled for removal in a future version. Use "
    "timezone-aware objects to represent datetimes in UTC: datetime.datetime.now(datetime.UTC)."
)


def _install_monotonic() -> None:
    for name in ("monotonic", "perf_counter"):
        _replace_clock(name, _monotonic)


def _install_processor() -> None:
    thread_time = time.thread_time_ns
    others = _real_processor() - thread_time()
    _replace_clock("process_time", _processor)
    get_ident = sys.modules["_thread"].get_ident
    main_thread = get_ident()

    def of_thread() -> int:
        if _left.get(b"processor"):
            return _processor()
        # In wasm all of the time was the main thread's.
        earlier = _offsets[b"processor"] + others if get_ident() == main_thread else 0
        return thread_time() + earlier

    _replace_clock("thread_time", of_thread)


def _install_sleep() -> None:
    sleep = time.sleep
    _replace("sleep", lambda seconds, /: sleep(seconds * (seconds < 0 or not _take(b"sleep", 1))))


def _install_entropy() -> None:
    import _random
    import posix

    def urandom(size: int, /) -> bytes:
        recorded = _take(b"entropy", size) if size > 0 else b""
        return recorded + _real_entropy(size - len(recorded))

    stand_in = StandIn(_real_entropy, urandom)
    vars(os)["urandom"] = vars(posix)["urandom"] = stand_in
    if hasattr(random := sys.modules.get("random"), "_urandom"):
        vars(random)["_urandom"] = stand_in
    generator: Any = _random.Random
    real_seed = generator.seed

    def seed(self: object, n: object = None, /) -> None:
        real_seed(self, int.from_bytes(urandom(SEED)) if n is None else n)

    generator.seed = seed
    generators.watch()


INSTALLERS = {
    b"wall": _install_wall,
    b"monotonic": _install_monotonic,
    b"processor": _install_processor,
    b"entropy": _install_entropy,
    b"sleep": _install_sleep,
}
