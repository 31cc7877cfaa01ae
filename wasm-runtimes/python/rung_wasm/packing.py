"""Reports a session's state, for the VM to go on from. scheduler/src/moving.rs reads the report."""

import csv
import decimal
import gc
import io
import linecache
import marshal
import os
import pickle
import random
import stat
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import _rung
from rung_cell import runner
from rung_cell.records import write, write_text
from rung_wasm import baseline
from rung_wasm.pickler import FILES, Library, Packer

# The bytes of plain values that a replay is checked against.
MAX_PLAIN = 16 << 20
FIRST_FILTERS = list(warnings.filters)
FIRST_CONTEXT = repr(decimal.Context())
FIRST_FIELD_LIMIT = csv.field_size_limit()


def pack() -> int:
    """Sends each record as soon as it is known, since the job's objects may derail the rest."""
    send = _rung.report
    namespace = runner.State.namespace or {}
    write_text(send, b"names", " ".join(name for name in namespace if not name.startswith("__")))
    hidden = baseline.changes()
    write_text(send, b"hidden", " ".join("".join(name.split()) for name in hidden))
    write_text(send, b"unread", str(_unread_input()))
    settings = _settings()
    with warnings.catch_warnings(action="ignore"):
        state, lost = _pack_what_can_be(settings)
    if hidden or lost:
        write(send, b"plain", _plain(namespace))
        write_text(send, b"lost", " ".join(lost))
    write(send, b"state", state)
    return 0


def _pack_what_can_be(settings: dict[str, Any]) -> tuple[bytes, list[str]]:
    library = Library()
    modules = {name: it for name, it in sys.modules.items() if it and name not in library.modules}
    origin = time.time_ns() - time.monotonic_ns()

    def pack_without(left_out: set[tuple[str, str]]) -> bytes:
        packer = Packer(library, left_out)
        for module in modules.values():
            packer.persistent_id(module)
        return packer.pack(origin, settings)

    def can_move(value: object) -> bool:
        try:
            return bool(Packer(library, None).pack(origin, {"": value}))
        except Exception:
            return False

    if not can_move(settings.get("builtins._")):
        # It is only a convenience, and not worth a replay.
        del settings["builtins._"]
    try:
        return pack_without(set()), []
    except Exception:
        members = [(name, *item) for name in modules for item in vars(modules[name]).items()]
    stuck = {(module, name) for module, name, value in members if not can_move(value)}
    # The files stay, even if their variables do not.
    runner.flush(item for item in gc.get_objects() if type(item) in FILES)
    names = sorted(f"{module}.{name}".removeprefix("__main__.") for module, name in stuck)
    return pack_without(stuck), names


def _unread_input() -> int:
    """The bytes that were given and are still in a buffer. No more come while this runs."""
    stdin: Any = sys.__stdin__
    return 0 if stdin.closed else len(stdin.read().encode(stdin.encoding, stdin.errors))


def _settings() -> dict[str, Any]:
    """Values, or the arguments for a function of the library; see `_apply` in unpack.py."""
    settings: dict[str, Any] = {
        "files": list(_files("/tmp")),
        "environment": dict(os.environ),
        "lines": {name: it for name, it in linecache.cache.items() if name.startswith("<cell ")},
        "random.setstate": [random.getstate()],
        "sys.path": list(sys.path),
        "sys.argv": list(sys.argv),
        "sys.setrecursionlimit": [sys.getrecursionlimit()],
        "sys.set_int_max_str_digits": [sys.get_int_max_str_digits()],
        "os.chdir": [os.getcwd()],
        "os.umask": [mask := os.umask(0)],
        "gc.enable" if gc.isenabled() else "gc.disable": [],
    }
    os.umask(mask)
    if hasattr(builtins := sys.modules["builtins"], "_"):
        settings["builtins._"] = builtins._
    if warnings.filters != FIRST_FILTERS:
        settings["filters"] = list(warnings.filters)
    if repr(decimal.getcontext()) != FIRST_CONTEXT:
        settings["decimal.setcontext"] = [decimal.getcontext()]
    if csv.field_size_limit() != FIRST_FIELD_LIMIT:
        settings["csv.field_size_limit"] = [csv.field_size_limit()]
    if generator := sys.modules.get("numpy.random"):
        settings["numpy.random.set_bit_generator"] = [generator.get_bit_generator()]
        settings["numpy.random.set_state"] = [generator.get_state(legacy=False)]
    return settings


def _files(folder: str) -> Iterator[tuple[str, int, int, bytes | str | None]]:
    """The VM has a `/tmp` of its own. A mount inside it is there already."""
    device = os.stat(folder).st_dev
    for entry in list(os.scandir(folder)):
        status = os.lstat(entry.path)
        head = entry.path, stat.S_IMODE(status.st_mode), status.st_mtime_ns
        if entry.is_symlink():
            yield *head, os.readlink(entry.path)
        elif entry.is_file():
            with open(entry.path, "rb") as file:
                yield *head, file.read()
        elif status.st_dev == device:
            yield *head, None
            yield from _files(entry.path)


class PlainOnly(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        raise TypeError("not a built-in value")


def _plain(namespace: dict[str, Any]) -> bytes:
    """The variables that hold only built-in values."""
    variables, room = {}, MAX_PLAIN
    for name, value in namespace.items():
        file = io.BytesIO()
        try:
            PlainOnly(file, protocol=5).dump(value)
        except Exception:
            continue
        if file.tell() <= room and not name.startswith("__"):
            variables[name], room = file.getvalue(), room - file.tell()
    return marshal.dumps(({"random.setstate": [random.getstate()]}, variables))
