"""Preloads the standard library's common modules, and steers them off calls that they can do
without."""

from __future__ import annotations

import posix
import sys

from rung_wasm import children, digests, kernel
from rung_wasm.climbing import climb
from rung_wasm.shadows import as_builtin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# They cost a job nothing until it uses them: their pages are shared with the snapshot. hidden.py
# keeps them out of sight until then.
PRELOADED = """_strptime abc argparse array ast asyncio base64 bisect bz2 calendar cmath collections
collections.abc configparser contextlib copy csv dataclasses datetime decimal difflib
encodings.ascii encodings.cp1252 encodings.cp437 encodings.idna encodings.latin_1 encodings.utf_16
encodings.utf_8_sig encodings.unicode_escape enum fnmatch fractions functools glob graphlib gzip
hashlib heapq hmac html html.parser inspect io ipaddress itertools json linecache locale logging
lzma math numbers operator os pathlib pickle platform pprint queue random re secrets shlex shutil
sqlite3 statistics string struct subprocess tempfile textwrap threading timeit tomllib traceback
types typing unicodedata unittest urllib.parse uuid warnings weakref xml.etree.ElementTree zipfile
zlib zoneinfo""".split()
RUNNER = "delivery event_loop failure notebook outputs".split()
# The bytes that seed a generator; rung_cell/readings.py takes as many.
SEED = 32
# How often a waiting event loop looks whether it has been woken, in seconds.
GLANCE = 0.25


def preload(linux: dict[str, Any]) -> None:
    purposes = linux["ssl_purposes"]

    def txt2obj(txt: str, name: bool = False) -> object:
        return purposes.get(txt) or climb("ssl", "a native module")

    vars(__import__("_ssl")).update(txt2obj=txt2obj)
    digests.install(linux)
    for name in PRELOADED + [f"rung_cell.{name}" for name in RUNNER]:
        __import__(name)
    # `types` would get it from a socket.
    vars(sys.modules["types"]).update(CapsuleType=type(sys.modules["datetime"].datetime_CAPI))
    _copy_files_plainly()
    _start_programs()
    _run_asyncio_without_sockets()
    _record_seeds()
    _clamp_limits()
    _decompress_within_32_bits()
    _name_the_platform()


def _copy_files_plainly() -> None:
    """No sendfile, and no extended attributes, which the workspace has in no tier."""
    vars(sys.modules["shutil"]).update(
        _USE_CP_SENDFILE=False, _copyxattr=lambda *paths, **options: None
    )


def _start_programs() -> None:
    module = vars(sys.modules["_posixsubprocess"])
    doc = module["fork_exec"].__doc__
    module["fork_exec"] = as_builtin(children.fork_exec, "_posixsubprocess", "fork_exec", doc)
    vars(sys.modules["subprocess"]).update(_fork_exec=module["fork_exec"], _time=kernel.monotonic)


def _run_asyncio_without_sockets() -> None:
    """The loop's socket pair is for waking it, which only an interrupt's handler can do here."""
    import selectors
    from asyncio import selector_events

    wakes: set[object] = set()

    class PipesOnly(selectors.PollSelector):
        """Stands for Linux's epoll, which refuses a file and forgets a closed descriptor."""

        def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
            key = super().register(fileobj, events, data)
            if not _is_pipe(key.fd):
                climb("waiting on this descriptor", "a Linux kernel")
            return key

        def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
            left = float("inf") if timeout is None else timeout
            wakes.clear()
            if not all(map(_is_pipe, self.get_map())):
                climb("waiting on a closed descriptor", "a Linux kernel")
            while not (ready := super().select(min(left, GLANCE))):
                left -= GLANCE
                if left <= 0 or wakes:
                    break
            return ready

    vars(selectors).update(DefaultSelector=PipesOnly)
    loop: Any = selector_events.BaseSelectorEventLoop
    loop._make_self_pipe = loop._close_self_pipe = lambda self: None
    loop._write_to_self = lambda self: wakes.add(None)


def _is_pipe(fd: Any) -> bool:
    try:
        return bool(sys.modules["stat"].S_ISFIFO(posix.fstat(fd).st_mode))
    except OSError:
        return False


def _record_seeds() -> None:
    """A generator's entropy comes through `os.urandom`, which is recorded."""
    import _random
    import os

    generator: Any = _random.Random
    real_seed, urandom = generator.seed, os.urandom

    def seed(self: object, n: object = None, /) -> None:
        real_seed(self, int.from_bytes(urandom(SEED)) if n is None else n)

    generator.seed = seed


def _clamp_limits() -> None:
    """`csv.field_size_limit(sys.maxsize)` is common, and no field here can reach 2 GiB."""
    import _csv

    real: Any = _csv.field_size_limit
    given: list[int] = [real()]

    def field_size_limit(*new_limit: int) -> int:
        real(*(min(limit, 2**31 - 1) if type(limit) is int else limit for limit in new_limit))
        previous = given[0]
        given[:] = new_limit or given
        return previous

    stand_in = as_builtin(field_size_limit, "_csv", "field_size_limit", real.__doc__)
    for module in "_csv", "csv":
        vars(sys.modules[module]).update(field_size_limit=stand_in)


def _decompress_within_32_bits() -> None:
    """To read all of a compressed file, the library asks for pieces of `sys.maxsize` bytes."""
    narrow = sys.modules["types"].SimpleNamespace(maxsize=2**31 - 1)
    vars(sys.modules["_compression"]).update(sys=narrow)


def _name_the_platform() -> None:
    """These would ask for the kernel's release too, and not use it."""
    import os

    names = os.uname()
    vars(sys.modules["platform"]).update(
        system=lambda: names.sysname, node=lambda: names.nodename, machine=lambda: names.machine
    )
    vars(sys.modules["sysconfig"]).update(get_platform=lambda: f"linux-{names.machine}")
