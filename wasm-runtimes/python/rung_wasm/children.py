"""Starting programs and waiting for them, with the steps and errors of CPython and glibc on Linux.

Nothing here copies the interpreter. The child exists only in the kernel until it executes its
program, so whatever would run Python in it, such as `os.fork` or a `preexec_fn`, climbs.
"""

from __future__ import annotations

import errno
import posix
import sys

from rung_wasm import kernel, signals
from rung_wasm.climbing import PROCESS, climb
from rung_wasm.descriptors import F_SETFD
from rung_wasm.kernel import c_int, c_string, call_in_child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, NoReturn

SPAWN_CLOSE, SPAWN_DUP2, SPAWN_CLOSEFROM = 1, 2, 3
LAST_FD = 2**31 - 1
# How `execve` fails for a folder of the search path that does not have the program.
NOT_THERE = (errno.ENOENT, errno.ENOTDIR)

# The C library's variables, which a child inherits. `os.putenv` changes them, and not `os.environ`.
_environment: dict[bytes, bytes] = dict(posix.environ)
_wasi_putenv, _wasi_unsetenv = posix.putenv, posix.unsetenv


def install() -> None:
    vars(posix).update(putenv=putenv, unsetenv=unsetenv, system=system, posix_spawn=posix_spawn)
    vars(posix).update(execv=execv, execve=execve, waitpid=waitpid, wait=lambda: waitpid(-1, 0))
    vars(posix).update(
        getpgid=lambda pid: kernel.call(kernel.GETPGID, c_int(pid)),
        waitstatus_to_exitcode=waitstatus_to_exitcode,
        WCOREDUMP=lambda status, /: bool(c_int(status) & 0x80),
        WEXITSTATUS=_exit_status,
        WIFCONTINUED=lambda status: c_int(status) == 0xFFFF,
        WIFEXITED=lambda status: _ending_signal(status) == 0,
        WIFSIGNALED=lambda status: _ending_signal(status) not in (0, 0x7F),
        WIFSTOPPED=lambda status: c_int(status) & 0xFF == 0x7F,
        WSTOPSIG=lambda status: _exit_status(status),
        WTERMSIG=_ending_signal,
    )


def putenv(name: Any, value: Any, /) -> None:
    _wasi_putenv(name, value)
    _environment[c_string(name)] = c_string(value)


def unsetenv(name: Any, /) -> None:
    _wasi_unsetenv(name)
    _environment.pop(c_string(name), None)


def _variables(given: Any = None) -> list[bytes]:
    if given is None:
        return [b"%b=%b" % pair for pair in _environment.items()]
    pairs = [(c_string(name), c_string(given[name])) for name in given.keys()]  # noqa: SIM118
    if any(not name or b"=" in name[1:] for name, _ in pairs):
        raise ValueError("illegal environment variable name")
    return [b"%b=%b" % pair for pair in pairs]


def _arguments(given: Any) -> list[bytes]:
    if not isinstance(given, list | tuple) or not given or not c_string(given[0]):
        climb("these arguments for a program", "a Linux kernel")
    return [c_string(argument) for argument in given]


class Child:
    """A `with` block that prepares a child. Unless the block has started it, it then exits."""

    def __init__(self, failure_status: int) -> None:
        self.failure_status = failure_status
        self.has_started = False

    def __enter__(self) -> Child:
        # The C library tells the host of the working directory only at the first relative path.
        posix.access(".", posix.F_OK)
        self.pid = kernel.call(kernel.VFORK, _umask())
        return self

    def execute(self, path: bytes, arguments: list[bytes], variables: list[bytes]) -> None:
        call_in_child(kernel.EXECVE, path, arguments, variables)
        self.has_started = True

    def __exit__(self, *error: object) -> None:
        if not self.has_started:
            call_in_child(kernel.EXIT, self.failure_status)


def _umask() -> int:
    mask = posix.umask(0)
    posix.umask(mask)
    return mask


def _restore_default(numbers: Iterable[int]) -> None:
    for number in numbers:
        call_in_child(kernel.RT_SIGACTION, c_int(number), kernel.action(0), 0, kernel.WORD)


def _move(fd: int, target: int) -> None:
    if fd == target:
        call_in_child(kernel.FCNTL, fd, F_SETFD, 0)
    else:
        call_in_child(kernel.DUP2, fd, target)


def fork_exec(
    args: Sequence[Any],
    executables: Sequence[bytes],
    close_fds: bool,
    kept_fds: tuple[int, ...],
    cwd: Any,
    env: list[bytes] | None,
    /,
    *rest: Any,
) -> int:
    """That of `_posixsubprocess`, which reports the child's failure on a pipe."""
    stdin, to_stdin, from_stdout, stdout, from_stderr, stderr, from_errors, errors = rest[:8]
    restores_signals, has_session, group, gid, gids, uid, umask, preexec_fn, _ = rest[8:]
    is_crossed = 0 in (stdout, stderr) or (stdout == 2 and stderr not in (-1, 2))
    if (gid, gids, uid) != (None, None, None) or min(kept_fds) < 0 or is_crossed:
        climb("this way to start a program", "a Linux kernel")
    if preexec_fn is posix.setsid and not has_session and group < 0:
        has_session = True
    elif preexec_fn is posix.setpgrp and not has_session and group < 0:
        group = 0
    elif preexec_fn is not None:
        climb("a preexec_fn", "a Linux kernel")
    arguments = [c_string(argument) for argument in args]
    variables = _variables() if env is None else [c_string(variable) for variable in env]
    paths = [c_string(path) for path in executables]
    folder = None if cwd is None else c_string(cwd)

    with Child(255) as child:
        step = b"noexec"
        try:
            for fd in set(kept_fds) - {errors}:
                _move(fd, fd)
            for fd in {to_stdin, from_stdout, from_stderr, from_errors} - {-1}:
                call_in_child(kernel.CLOSE, fd)
            # The parent's stdout may be the child's stderr, so that comes before it is replaced.
            for fd, target in (stdin, 0), (stderr, 2), (stdout, 1):
                if fd != -1:
                    _move(c_int(fd), target)
            if folder is not None:
                step = b"noexec:chdir"
                call_in_child(kernel.CHDIR, folder)
                step = b"noexec"
            if c_int(umask) >= 0:
                call_in_child(kernel.UMASK, umask)
            _restore_default((kernel.SIGPIPE, kernel.SIGXFSZ) if restores_signals else ())
            if has_session:
                call_in_child(kernel.SETSID)
            if c_int(group) >= 0:
                call_in_child(kernel.SETPGID, 0, group)
            step = b""
            if close_fds:
                _close_all_but(kept_fds)
            _execute_first(child, paths, arguments, variables)
        except OSError as failure:
            report = b"OSError:%x:%b" % (failure.errno or 0, step)
            call_in_child(kernel.WRITE, errors, report, len(report))
    return child.pid


def _close_all_but(kept_fds: tuple[int, ...]) -> None:
    first = 3
    for kept in (*kept_fds, LAST_FD):
        if first < kept:
            call_in_child(kernel.CLOSE_RANGE, first, kept - 1, 0)
        first = max(first, kept + 1)


def _execute_first(
    child: Child, paths: list[bytes], arguments: list[bytes], variables: list[bytes]
) -> None:
    """Raises the first error that says more than that a folder lacks the program."""
    failures = []
    for path in paths:
        try:
            return child.execute(path, arguments, variables)
        except OSError as failure:
            failures.append(failure.errno or 0)
    raise kernel.error(next((it for it in failures if it not in NOT_THERE), failures[-1]))


def posix_spawn(
    path: Any,
    argv: Any,
    env: Any,
    /,
    *,
    file_actions: Any = (),
    setsigdef: Any = (),
    **others: object,
) -> int:
    actions = [tuple(map(c_int, action)) for action in file_actions or ()]
    if others or any(min(action) < 0 for action in actions):
        climb("os.posix_spawn with these options", "a Linux kernel")
    program = c_string(path), _arguments(argv), _variables(env)
    sys.audit("os.posix_spawn", path, argv, env)
    return _spawn(path, program, actions, setsigdef)


def _spawn(
    name: object,
    program: tuple[bytes, list[bytes], list[bytes]],
    actions: list[tuple[int, ...]],
    default_signals: Iterable[int],
) -> int:
    with Child(127) as child:
        try:
            _restore_default(default_signals)
            for action in actions:
                _act(*action)
            child.execute(*program)
            return child.pid
        except OSError as failure:
            number = failure.errno or 0
    waitpid(child.pid, 0)
    raise kernel.error(number, name)


def _act(kind: int, *fds: int) -> None:
    if kind == SPAWN_DUP2 and len(fds) == 2:
        _move(*fds)
    elif kind in (SPAWN_CLOSE, SPAWN_CLOSEFROM) and len(fds) == 1:
        last = fds[0] if kind == SPAWN_CLOSE else LAST_FD
        call_in_child(kernel.CLOSE_RANGE, fds[0], last, 0)
    else:
        climb("os.posix_spawn with this action", "a Linux kernel")


def system(command: Any) -> int:
    line = c_string(command)
    sys.audit("os.system", line)
    program = b"/bin/sh", [b"sh", b"-c", b"--", line], _variables()
    with signals.ignored(kernel.SIGINT, kernel.SIGQUIT) as changed:
        try:
            return waitpid(_spawn(None, program, [], changed), 0)[1]
        except OSError:
            climb("a shell that cannot be started", "a Linux kernel")


def execv(path: Any, argv: Any, /) -> NoReturn:
    try:
        _replace_process(path, argv, None)
    except OSError as failure:
        number = failure.errno or 0
    raise kernel.error(number)


def execve(path: Any, argv: Any, env: Any) -> NoReturn:
    if isinstance(path, int) or env is None:
        climb("os.execve with these arguments", "a Linux kernel")
    try:
        _replace_process(path, argv, env)
    except OSError as failure:
        number = failure.errno or 0
    raise kernel.error(number, path)


def _replace_process(path: Any, argv: Any, env: Any) -> None:
    if not kernel.is_command:
        climb("os.exec", PROCESS)
    program = c_string(path), _arguments(argv), _variables(env)
    sys.audit("os.exec", path, argv, env)
    kernel.call(kernel.UMASK, _umask())
    kernel.call(kernel.EXECVE, *program)


def waitpid(pid: int, options: int, /) -> tuple[int, int]:
    status = bytearray(4)
    while True:
        try:
            ended = kernel.call_if_attached(kernel.WAIT4, c_int(pid), status, c_int(options), 0)
        except InterruptedError:
            continue
        if ended is None:
            raise kernel.error(errno.ECHILD)
        return ended, kernel.numbers(status, 4)[0]


def _exit_status(status: int) -> int:
    return c_int(status) >> 8 & 0xFF


def _ending_signal(status: int) -> int:
    return c_int(status) & 0x7F


def waitstatus_to_exitcode(status: int) -> int:
    number = _ending_signal(status)
    if number == 0x7F:
        climb("the status of a stopped process", "a Linux kernel")
    return -number or _exit_status(status)
