"""Answers that this tier can give as Linux does, where WASI gives none or another."""

from __future__ import annotations

import errno
import posix
import sys
import time

import _rung
from rung_wasm import children, descriptors, locales, signals
from rung_wasm.climbing import climb, climber
from rung_wasm.shadows import as_builtin, shadow_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

LIBRARY = "/usr/lib/python3.13"
JOB_USER = 1000
# See src/host/tree.rs.
READ_ONLY_DEVICE = 1 << 16
BY_CLOCK_ID = ("clock_getres", "clock_gettime", "clock_gettime_ns")
SYSCONF = {"SC_CLK_TCK": 100, "SC_IOV_MAX": 1024, "SC_OPEN_MAX": 1024, "SC_PAGE_SIZE": 4096}


def install(linux: dict[str, Any]) -> None:
    """Must run before `os` is imported, and before the shadows fill what is left."""
    vars(sys).update(platform="linux", maxsize=linux["maxsize"], version=linux["version"])
    vars(sys.implementation).update(_multiarch=linux["multiarch"])

    for index, value in enumerate(linux["thread_info"]):
        _rung.set_field(sys.thread_info, index, value)

    getsizeof = climber("sys.getsizeof", "64 bits")
    getsizeof = as_builtin(getsizeof, "sys", "getsizeof", str(sys.getsizeof.__doc__))
    vars(sys).update(_stdlib_dir=LIBRARY, getsizeof=getsizeof)
    for name in ("abc", "codecs", "io", "zipimport"):
        vars(sys.modules[name]).update(__file__=f"{LIBRARY}/{name}.py")
    for part in children, descriptors, signals:
        part.install()

    libc = {"CS_GNU_LIBC_VERSION": linux["libc"]}
    constants = {
        name: value
        for name, (kind, value) in linux["modules"]["posix"].items()
        if kind == "constant" and name.startswith("O_")
    }
    vars(posix).update(
        **dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: JOB_USER),
        **constants,
        open=_open_with_linux_flags(constants),
        times=shadow_function("posix", "times"),
        access=access,
        cpu_count=cpu_count,
        sched_getaffinity=lambda pid, /: set(range(cpu_count())),
        confstr=lambda name, /: libc.get(name) or climb("os.confstr", "Linux's C library"),
        sysconf=sysconf,
        uname=lambda: Uname(),
        _have_functions=linux["modules"]["posix"]["_have_functions"][1],
        get_terminal_size=get_terminal_size,
        register_at_fork=lambda **hooks: None,
    )
    for name in ("O_EXEC", "O_SEARCH", "O_TTY_INIT"):
        delattr(posix, name)
    vars(time).update(
        dict.fromkeys(("process_time", "thread_time"), lambda: _rung.cpu_time() / 1e9),
        **dict.fromkeys(("process_time_ns", "thread_time_ns"), _rung.cpu_time),
        **{name: shadow_function("time", name) for name in BY_CLOCK_ID},
        tzset=tzset,
        timezone=0,
        altzone=0,
        daylight=0,
        tzname=("UTC", "UTC"),
    )
    vars(sys.modules["_thread"]).update(
        {
            name: shadow_function("_thread", name)
            for name in ("start_new", "start_new_thread", "start_joinable_thread")
        },
        get_native_id=posix.getpid,
    )
    locales.install()


def _open_with_linux_flags(linux: dict[str, int]) -> Callable[..., int]:
    wasi_open = posix.open
    modes = {linux[name]: getattr(posix, name) for name in ("O_RDONLY", "O_WRONLY", "O_RDWR")}
    kept = ("O_APPEND", "O_CREAT", "O_DIRECTORY", "O_EXCL", "O_NOFOLLOW", "O_NONBLOCK", "O_TRUNC")
    bits = {linux[name]: getattr(posix, name) for name in kept}
    bits.update({linux[name]: 0 for name in ("O_CLOEXEC", "O_NOCTTY", "O_SYNC", "O_DSYNC")})

    def open(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        if flags & linux["O_TMPFILE"] == linux["O_TMPFILE"]:
            raise OSError(errno.EOPNOTSUPP, posix.strerror(errno.EOPNOTSUPP), path)
        if flags & ~linux["O_ACCMODE"] & ~_union(bits) or flags & linux["O_ACCMODE"] not in modes:
            climb(f"os.open with flags {flags:#o}", "a Linux kernel")
        translated = _union(wasi for bit, wasi in bits.items() if flags & bit)
        return wasi_open(path, modes[flags & linux["O_ACCMODE"]] | translated, mode, dir_fd=dir_fd)

    return open


def _union(flags: Any) -> int:
    union = 0
    for flag in flags:
        union |= flag
    return union


def access(
    path: Any,
    mode: int,
    *,
    dir_fd: int | None = None,
    effective_ids: bool = False,
    follow_symlinks: bool = True,
) -> bool:
    try:
        status = posix.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
    except OSError:
        return False
    if mode & posix.W_OK and status.st_dev & READ_ONLY_DEVICE:
        return False
    if mode & posix.W_OK and status.st_uid != JOB_USER and "/usr/local" in str(path):
        # In the VM it is the job's.
        climb(f"os.access of {path}", "the VM's files")
    granted = status.st_mode >> 6 if status.st_uid == JOB_USER else status.st_mode
    return not mode & ~granted & 0o7


class Uname:
    """Only the VM knows its kernel's release and version."""

    sysname, nodename, machine = "Linux", "rung", "x86_64"

    def __getitem__(self, index: object) -> str:
        known: dict[object, str] = {0: self.sysname, 1: self.nodename, 4: self.machine}
        return (type(index) is int and known.get(index)) or self.__getattr__()

    def __getattr__(self, *unused: object) -> NoReturn:
        climb("os.uname", "a Linux kernel")

    __repr__ = __len__ = __eq__ = __hash__ = __iter__ = __getattr__


def cpu_count() -> int:
    """The VM's."""
    return int(sys.modules["rung_cell.runner"].State.request.fields.get(b"cpus", 1))


def sysconf(name: str, /) -> int:
    return SYSCONF.get(name) or climb("os.sysconf", "a Linux kernel")


def tzset() -> None:
    if sys.modules["os"].environ.get("TZ", "UTC") != "UTC":
        climb("a local time zone", "Linux's C library")


def get_terminal_size(fd: int = 1, /) -> NoReturn:
    raise OSError(errno.ENOTTY, posix.strerror(errno.ENOTTY))


def open_descriptors() -> list[int]:
    """Those beyond the standard streams. A snapshot can hold none."""
    return list(filter(_is_open, range(3, 1024)))


def _is_open(descriptor: int) -> bool:
    try:
        return bool(posix.fstat(descriptor))
    except OSError:
        return False
