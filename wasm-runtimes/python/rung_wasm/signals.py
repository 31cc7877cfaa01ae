"""Signals. The host trips Python's handler for one that the kernel holds as caught."""

from __future__ import annotations

import errno
import posix
import sys

from rung_wasm import kernel
from rung_wasm.climbing import climb
from rung_wasm.kernel import c_int
from rung_wasm.shadows import shadow_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ITIMER_REAL = 0
# SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV.
FAULTS = (4, 6, 7, 8, 11)

_module: Any = sys.modules["_signal"]
# In WASI, SIG_IGN is a function's address. The shadows give the constant Linux's 1.
_WASI_IGNORE = _module.SIG_IGN
_wasi_signal, _wasi_getsignal = _module.signal, _module.getsignal
_wasi_raise, _wasi_set_wakeup_fd = _module.raise_signal, _module.set_wakeup_fd


def install() -> None:
    vars(_module).update(signal=signal, getsignal=getsignal, raise_signal=raise_signal)
    vars(_module).update(set_wakeup_fd=set_wakeup_fd, alarm=alarm, setitimer=setitimer)
    vars(_module).update(pause=pause, strsignal=shadow_function("_signal", "strsignal"))
    vars(posix).update(kill=kill, killpg=killpg)


def start_process(inherited_as_ignored: list[int]) -> None:
    """Notes the signals that the process ignores, as a starting Python does."""
    for number in inherited_as_ignored:
        signal(number, kernel.IGNORED)


def watch_faults() -> None:
    """Has the signals climb that `faulthandler` catches. The host cannot call a handler in C."""
    for number in FAULTS:
        _wasi_signal(number, _climb_for_fault)
        _tell_kernel(number, kernel.CAUGHT)


def _climb_for_fault(number: int, frame: object) -> None:
    climb("faulthandler's report", "signals")


def _on_linux(handler: object) -> object:
    if handler is _climb_for_fault:
        return kernel.DEFAULT
    return kernel.IGNORED if handler == _WASI_IGNORE else handler


def getsignal(signalnum: int, /) -> object:
    return _on_linux(_wasi_getsignal(signalnum))


def signal(signalnum: int, handler: Any, /) -> object:
    former = _wasi_signal(signalnum, _WASI_IGNORE if handler == kernel.IGNORED else handler)
    _tell_kernel(int(signalnum), kernel.CAUGHT if callable(handler) else int(handler))
    return _on_linux(former)


def _tell_kernel(number: int, handler: int) -> None:
    kernel.handlers[number] = handler
    kernel.call_if_attached(kernel.RT_SIGACTION, number, kernel.action(handler), 0, kernel.WORD)


class ignored:
    """A `with` block in which the kernel ignores signals. It gives those that it did not before."""

    def __init__(self, *numbers: int) -> None:
        self.former = {it: kernel.handlers.get(it, kernel.DEFAULT) for it in numbers}

    def __enter__(self) -> list[int]:
        for number in self.former:
            _tell_kernel(number, kernel.IGNORED)
        return [number for number, handler in self.former.items() if handler != kernel.IGNORED]

    def __exit__(self, *error: object) -> None:
        for number, handler in self.former.items():
            _tell_kernel(number, handler)


def raise_signal(signalnum: int, /) -> None:
    if kernel.is_command:
        kill(kernel.call(kernel.GETPID), signalnum)
    elif callable(_wasi_getsignal(signalnum)):
        _wasi_raise(signalnum)
    else:
        climb("a signal's default action", "a Linux kernel")


def kill(pid: int, signal: int, /) -> None:
    sys.audit("os.kill", pid, signal)
    if not kernel.is_command and pid == posix.getpid():
        climb("a signal to the interpreter", "a Linux kernel")
    kernel.call(kernel.KILL, c_int(pid), c_int(signal))


def killpg(pgid: int, signal: int, /) -> None:
    sys.audit("os.killpg", pgid, signal)
    if c_int(pgid) < 0:
        raise kernel.error(errno.EINVAL)
    kernel.call(kernel.KILL, -pgid, c_int(signal))


def set_wakeup_fd(fd: int, /, **options: object) -> int:
    if fd != -1:
        climb("signal.set_wakeup_fd", "signals")
    return int(_wasi_set_wakeup_fd(fd, **options))


def _in_commands(name: str) -> Callable[..., int]:
    """The way to call the kernel for a timer, which a cell could leave behind."""
    if not kernel.is_command:
        climb(f"signal.{name}", "signals")
    return kernel.call_once


def alarm(seconds: int, /) -> int:
    return _in_commands("alarm")(kernel.ALARM, c_int(seconds) & 0xFFFFFFFF)


def setitimer(which: int, seconds: Any, interval: Any = 0.0, /) -> tuple[float, float]:
    call = _in_commands("setitimer")
    times = (interval, seconds)
    if which != ITIMER_REAL or not all(type(it) in (int, float) and 0 <= it < 1e9 for it in times):
        climb("this timer", "signals")
    parts = [part for it in times for part in divmod(-int(-it * 1e6 // 1), 10**6)]
    former = bytearray(4 * kernel.WORD)
    call(kernel.SETITIMER, ITIMER_REAL, kernel.words(*parts), former)
    parts = kernel.numbers(former, kernel.WORD)
    return parts[2] + parts[3] / 1e6, parts[0] + parts[1] / 1e6


def pause() -> None:
    try:
        _in_commands("pause")(kernel.POLL, 0, 0, -1)
    except InterruptedError:
        return
