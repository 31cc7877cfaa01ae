"""Pipes, copies of descriptors, and waiting on them, which WASI lacks."""

from __future__ import annotations

import errno
import posix
import sys

import _rung
from rung_wasm import kernel
from rung_wasm.climbing import climb
from rung_wasm.kernel import c_int

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

O_CLOEXEC, FD_CLOEXEC = 0o2000000, 1
F_GETFD, F_SETFD, F_DUPFD_CLOEXEC = 1, 2, 1030
# POLLIN, POLLPRI and POLLOUT.
USUAL_EVENTS = 7
FD_SETSIZE = 1024
# Linux's Python may refuse a longer timeout, in seconds.
LONGEST_WAIT = 2_000_000

_select: Any = __import__("select")
_wasi_select = _select.select
# What shows that `select.poll` is making an object, which nobody else can.
_PRIVATE = object()


def install() -> None:
    vars(posix).update(pipe=pipe, pipe2=pipe2, dup=dup, dup2=dup2)
    vars(posix).update(get_inheritable=get_inheritable, set_inheritable=set_inheritable)
    vars(sys.modules["select"]).update(select=select, poll=lambda: poll(_PRIVATE))


def pipe() -> tuple[int, int]:
    return pipe2(O_CLOEXEC)


def pipe2(flags: int, /) -> tuple[int, int]:
    ends = bytearray(8)
    kernel.call(kernel.PIPE2, ends, c_int(flags))
    reader, writer = kernel.numbers(ends, 4)
    return reader, writer


def dup(fd: int, /) -> int:
    return kernel.call(kernel.FCNTL, c_int(fd), F_DUPFD_CLOEXEC, 0)


def dup2(fd: int, fd2: int, inheritable: bool = True) -> int:
    if inheritable:
        return kernel.call(kernel.DUP2, c_int(fd), c_int(fd2))
    return kernel.call(kernel.DUP3, c_int(fd), c_int(fd2), O_CLOEXEC)


def get_inheritable(fd: int, /) -> bool:
    return not kernel.call(kernel.FCNTL, c_int(fd), F_GETFD) & FD_CLOEXEC


def set_inheritable(fd: int, inheritable: int, /) -> None:
    kernel.call(kernel.FCNTL, c_int(fd), F_SETFD, 0 if c_int(inheritable) else FD_CLOEXEC)


def select(
    rlist: Iterable[Any], wlist: Iterable[Any], xlist: Iterable[Any], timeout: Any = None, /
) -> Any:
    lists = [[(item, _descriptor_of(item)) for item in it] for it in (rlist, wlist, xlist)]
    if not any(lists):
        return _wasi_select((), (), (), timeout)
    count = 1 + max(fd for items in lists for _, fd in items)
    if count > FD_SETSIZE:
        raise ValueError("filedescriptor out of range in select()")
    if _seconds(timeout) < 0:
        raise ValueError("timeout must be non-negative")
    masks = [sum({1 << fd for _, fd in items}) for items in lists]
    sets = [bytearray(mask.to_bytes(FD_SETSIZE // 8, "little")) for mask in masks]

    def wait(seconds: float | None) -> None:
        time = 0 if seconds is None else kernel.words(*divmod(_ceiling(seconds * 1e6), 10**6))
        kernel.call_once(kernel.SELECT, count, *sets, time)

    _within(timeout, wait)
    return tuple(
        [item for item, fd in items if ready[fd // 8] >> fd % 8 & 1]
        for items, ready in zip(lists, sets, strict=True)
    )


class poll:
    """What `select.poll` returns."""

    __module__ = "select"
    __slots__ = ("_events",)

    def __init__(self, key: object = None) -> None:
        if key is not _PRIVATE:
            raise TypeError("cannot create 'select.poll' instances")
        self._events: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = USUAL_EVENTS, /) -> None:
        if c_int(eventmask) >> 16:
            climb("these events", "a Linux kernel")
        self._events[_descriptor_of(fd)] = eventmask

    def modify(self, fd: Any, eventmask: int, /) -> None:
        if _descriptor_of(fd) not in self._events:
            raise kernel.error(errno.ENOENT)
        self.register(fd, eventmask)

    def unregister(self, fd: Any, /) -> None:
        del self._events[_descriptor_of(fd)]

    def poll(self, timeout: Any = None, /) -> list[tuple[int, int]]:
        """`timeout` is in milliseconds."""
        limit = None if timeout is None or _seconds(timeout, 1000) < 0 else timeout / 1000
        if not self._events:
            _rung.wait(2**62 if limit is None else int(limit * 1e9))
            return []
        # Each `struct pollfd` is one word.
        records = bytearray(kernel.words(*[fd | it << 32 for fd, it in self._events.items()]))

        def wait(seconds: float | None) -> None:
            time = -1 if seconds is None else _ceiling(seconds * 1000)
            kernel.call_once(kernel.POLL, records, len(records) // kernel.WORD, time)

        _within(limit, wait)
        results = kernel.numbers(records, kernel.WORD)
        return [(it & 0xFFFFFFFF, it >> 48 & 0xFFFF) for it in results if it >> 48]

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle 'select.poll' object")


def _within(seconds: float | None, wait: Callable[[float | None], None]) -> None:
    """Calls `wait`, and again with the time that is left whenever a signal's handler returns."""
    deadline = kernel.monotonic() + seconds if seconds else None
    while True:
        try:
            return wait(seconds)
        except InterruptedError:
            pass
        if deadline is not None:
            seconds = max(deadline - kernel.monotonic(), 0)


def _seconds(timeout: object, per_second: int = 1) -> float:
    if timeout is None:
        return 0
    if not isinstance(timeout, int | float) or not abs(timeout) < LONGEST_WAIT * per_second:
        climb("this timeout", "a Linux kernel")
    return timeout / per_second


def _ceiling(number: float) -> int:
    return -int(-number // 1)


def _descriptor_of(item: Any) -> int:
    fd = c_int(item.fileno() if hasattr(item, "fileno") else item)
    if fd < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({fd})")
    return fd
