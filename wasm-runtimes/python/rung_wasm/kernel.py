"""Linux's system calls, made to the worker's kernel. The other side is src/host/process/calls.rs.

A command's Python is a process of that kernel from the start. A script or a cell becomes one at its
first call, until it ends.
"""

from __future__ import annotations

import posix

import _rung
from rung_wasm.climbing import climb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A buffer is passed by its address, and a `bytearray` is written back. A list of strings
    # becomes an array of their addresses, as `execve` takes.
    Argument = int | bytes | bytearray | list[bytes]

# x86-64's numbers.
WRITE, CLOSE, POLL, RT_SIGACTION, SELECT, DUP2 = 1, 3, 7, 13, 23, 33
ACCESS, ALARM, SETITIMER, GETPID = 21, 37, 38, 39
VFORK, EXECVE, EXIT, WAIT4, KILL, FCNTL, CHDIR, UMASK = 58, 59, 60, 61, 62, 72, 80, 95
SETPGID, GETPPID, SETSID, GETPGID, DUP3, PIPE2, CLOSE_RANGE = 109, 110, 112, 121, 292, 293, 436

# The first byte of a request to the host.
OWN_CALL, CHILDS_CALL, ATTACH, MONOTONIC = b"\1", b"\2", b"\3", b"\4"
WORD = 8
# The bytes of a call's number and its six arguments, which its buffers follow.
HEAD = 7 * WORD
# guest/wire has the same, with room for the first byte.
MAX_CALL = (4 << 20) - 1

# What `rt_sigaction` takes as a handler.
DEFAULT, IGNORED, CAUGHT = 0, 1, 2
SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ = 2, 3, 13, 25

# The signals' handlers that may differ from the default. The kernel is told when it attaches.
handlers = {SIGINT: CAUGHT, SIGPIPE: IGNORED, SIGXFSZ: IGNORED}
# Whether this interpreter is `python3` in a command, and not a script's or a session's.
is_command = False


def call(number: int, *arguments: Argument) -> int:
    """Makes a system call, again if a signal's handler returns. Raises its error."""
    while True:
        try:
            return call_once(number, *arguments)
        except InterruptedError:
            continue


def call_once(number: int, *arguments: Argument) -> int:
    """Makes a system call that must not simply be repeated after a signal."""
    result = call_if_attached(number, *arguments)
    if result is None:
        _rung.call(ATTACH)
        for signal, handler in handlers.items():
            call(RT_SIGACTION, signal, action(handler), 0, WORD)
        return call_once(number, *arguments)
    return result


def call_if_attached(number: int, *arguments: Argument) -> int | None:
    """Gives `None`, and does nothing, unless this interpreter is a process already."""
    return _exchange(OWN_CALL, number, arguments)


def call_in_child(number: int, *arguments: Argument) -> None:
    """Makes a system call in the child of the last `VFORK`, which starts at its `EXECVE`."""
    _exchange(CHILDS_CALL, number, arguments)


def _exchange(kind: bytes, number: int, arguments: tuple[Argument, ...]) -> int | None:
    memory = bytearray(HEAD)
    values = [_place(memory, argument) for argument in arguments]
    memory[: WORD * (1 + len(values))] = words(number, *values)
    if len(memory) > MAX_CALL:
        climb("so many arguments", "a Linux kernel")
    answer = _rung.call(kind + memory)
    if not answer:
        return None
    result = int.from_bytes(answer[:WORD], "little", signed=True)
    if result < 0:
        raise error(-result)
    for address, argument in zip(values, arguments, strict=True):
        if type(argument) is bytearray:
            argument[:] = answer[address : address + len(argument)]
    return result


def _place(memory: bytearray, argument: Argument) -> int:
    """Returns the value that stands for `argument`, whose bytes it adds to `memory`."""
    if isinstance(argument, int):
        return argument
    if isinstance(argument, list):
        argument = words(*[_place(memory, string) for string in argument], 0)
    address = len(memory)
    memory += argument
    memory.append(0)
    return address


def words(*values: int) -> bytes:
    return b"".join([value.to_bytes(WORD, "little", signed=True) for value in values])


def numbers(buffer: bytearray, size: int) -> list[int]:
    """The signed numbers of `size` bytes each that fill `buffer`."""
    starts = range(0, len(buffer), size)
    return [int.from_bytes(buffer[it : it + size], "little", signed=True) for it in starts]


def action(handler: int) -> bytes:
    """The kernel's `struct sigaction`, with no flags and no mask."""
    return words(handler, 0, 0, 0)


def error(number: int, *filename: object) -> OSError:
    return OSError(number, posix.strerror(number), *filename)


def monotonic() -> float:
    """The clock for timeouts, whose readings are not put on record for a rerun."""
    return int.from_bytes(_rung.call(MONOTONIC) or b"", "little") / 1e9


def c_int(value: object) -> int:
    """An argument that C takes as an `int`. Linux's Python words the error for anything else."""
    if not isinstance(value, int) or not -(2**31) <= value < 2**31:
        climb("this argument of a system call", "a Linux kernel")
    return int(value)


def c_string(value: Any) -> bytes:
    """A path or an argument, as `os.fsencode` gives it."""
    value = posix.fspath(value)
    encoded: bytes = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    if 0 in encoded:
        raise ValueError("embedded null byte")
    return bytes(encoded)
