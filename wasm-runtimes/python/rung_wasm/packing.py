"""Reports a session's state, for Linux to go on from. scheduler/src/moving reads the report.

The host asks for the step `pack`, and after a replay for `describe`. Both use the interpreter up,
so the host rewinds it if the session stays. scheduler/src/moving/packer.rs lists the modules that
this needs, which it sends to an interpreter that an earlier rung has paused.
"""

import contextlib
import csv
import decimal
import gc
import linecache
import marshal
import os
import pickle
import random
import sys
import time
import types
import warnings
from typing import Any

import _rung
from rung_cell import databases, generators, movable, open_files, package_settings, runner, shapes
from rung_cell.records import Request, write, write_text
from rung_wasm import baseline, marks
from rung_wasm.describer import Describer
from rung_wasm.pickler import Addresses, Library, Opened, Packer, is_own_module

FIRST_FIELD_LIMIT = 131072
PIECE = 1 << 20
# The settings that a replay may have got wrong. It has its own objects for the rest.
MENDED = """clocks environment random.setstate os.chdir numpy.random.set_state sys.path
sys.argv notebook""".split()


class Export:
    """What `pack` leaves for `describe`."""

    hidden: list[str]
    settings: dict[str, Any]
    # What is open: the objects, which keep their ids from being reused, and their descriptions.
    objects: list[Any]
    opened: Opened
    descriptions: tuple[Any, Any, Any]


class Pieces:
    """Sends a part of a state as it is written, so that there is never a whole copy of it here."""

    def __init__(self, first_key: bytes, key: bytes) -> None:
        write(_rung.report, first_key)
        self.key = key

    def write(self, data: Any) -> None:
        view = memoryview(data).cast("B")
        for start in range(0, len(view), PIECE):
            write(_rung.report, self.key, bytes(view[start : start + PIECE]))


class Nowhere:
    def write(self, data: Any) -> None:
        pass


def _begin_state() -> tuple[Pieces, Pieces]:
    """The files for the pickles, which open with what the job has open, and for large arrays."""
    file = Pieces(b"state", b"piece")
    pickle.dump(Export.descriptions, file, protocol=5)
    return file, Pieces(b"bulk", b"bulk_piece")


def serve(request: Request) -> int:
    """Sends each record as soon as it is known, since the job's objects may derail the rest."""
    if request.fields[b"step"] == b"pack":
        _pack(dict(map(_inode_and_path, request.values(b"open"))))
    else:
        with warnings.catch_warnings(action="ignore"):
            _describe(marshal.loads(request.fields[b"digests"]))
    return 0


def _inode_and_path(text: str) -> tuple[int, str]:
    inode, _, path = text.partition(" ")
    return int(inode), path


def _send_words(key: bytes, words: Any) -> None:
    write_text(_rung.report, key, " ".join("".join(word.split()) for word in dict.fromkeys(words)))


def _pack(paths: dict[int, str]) -> None:
    # An interpreter that an earlier rung has paused has no such function.
    export = getattr(getattr(runner.State, "notebook", None), "export", None)
    of_notebook, unmovable = export() if export else ({}, [])
    namespace = runner.State.namespace or {}
    _send_words(b"names", filter(shapes.is_variable, namespace))
    if installs := sys.modules.get("rung_cell.installs"):
        _send_words(b"stale_packages", sorted(installs.Installs.stale))
    with warnings.catch_warnings(action="ignore"):
        _note_code()
    marked = sorted(marks.calls | (marks.OF_FUNCTIONS & marks.words))
    hidden = Export.hidden = baseline.changes() + marked + unmovable
    write_text(_rung.report, b"unread", str(_unread_input()))
    Export.settings = _settings() | of_notebook
    with warnings.catch_warnings(action="ignore"):
        _describe_what_is_open(paths)
        hidden += ["32-bit-hashes"] * _has_short_hashes()
        if "matplotlib.figure" in sys.modules:
            # matplotlib's weak references would bring every closed figure along.
            gc.collect()
        packer, outline, lost = _pack_what_can_be(Export.settings)
    _send_words(b"hidden", hidden + ["cached-hashes"] * packer.has_cached_hash)
    _send_words(b"lost", lost)
    write(_rung.report, b"outline", pickle.dumps(outline))


def _note_code() -> None:
    """Looks at the code of the job's modules, and at cells that ran before `marks` was there."""
    for item in gc.get_objects():
        if type(item) is types.FunctionType and not item.__code__.co_filename.startswith(
            ("/usr/", "<frozen ", "<string>")
        ):
            marks.note_code(item.__code__)
    if not getattr(runner.State, "note_code", None):
        for name, entry in list(linecache.cache.items()):
            if name.startswith("<cell ") and len(entry) == 4:
                with contextlib.suppress(SyntaxError):
                    marks.note_code(compile("".join(entry[2]), name, "exec"))


def _has_short_hashes() -> bool:
    """Whether the job may have kept hashes of an interpreter that has only 32 bits for them."""
    return "hash" in marks.words and sys.hash_info.width < 64


def _describe_what_is_open(paths: dict[int, str]) -> None:
    # SQLite's descriptors are closed by then, so those that are left are the job's.
    of_sqlite = databases.describe(Export.hidden, marks.words)
    descriptors, streams = open_files.describe(paths)
    Export.objects, Export.opened = [item for item, _ in streams + of_sqlite], {}
    for index, (item, _) in enumerate(streams):
        Export.opened[id(item)] = "stream", index, True
    for index, (item, description) in enumerate(of_sqlite):
        if description and "connection" in description:
            if of_sqlite[description["connection"]][1] is None:
                description = None
                of_sqlite[index] = item, None
        Export.opened[id(item)] = "database", index, description is not None
    Export.descriptions = descriptors, [it for _, it in streams], [it for _, it in of_sqlite]


def _own_modules() -> dict[str, Any]:
    return {name: sys.modules[name] for name in filter(is_own_module, sys.modules)}


def _pack_what_can_be(settings: dict[str, Any]) -> tuple[Packer, bytes, list[str]]:
    library = Library()
    modules = _own_modules()

    def pack_without(left_out: set[tuple[str, str]]) -> tuple[Packer, bytes]:
        packer = Packer(*_begin_state(), library, Export.opened, left_out)
        for module in *map(library.modules.get, library.packages), *modules.values():
            packer.persistent_id(module)
        return packer, packer.pack(settings)

    def can_move(value: object) -> bool:
        try:
            if not shapes.digest(value):
                Packer(Nowhere(), Nowhere(), library, Export.opened, None).pack({"": value})
        except MemoryError:
            raise
        except Exception:
            return False
        return True

    if not can_move(settings.get("builtins._")):
        # It is only a convenience, and not worth a replay.
        del settings["builtins._"]
    if outputs := settings.get("outputs"):
        movable = {number: value for number, value in outputs.items() if can_move(value)}
        settings = {**settings, "outputs": movable}
    if steps := [*package_settings.find(library.packages), *library.changes]:
        if not can_move(steps):
            stay = [(name, step) for name, step in steps if not can_move(step)]
            Export.hidden += [name for name, _ in stay]
            steps = [it for it in steps if not any(it[1] is step for _, step in stay)]
        _send_words(b"carried", (name for name, _ in steps if name))
        settings = {"packages": [step for _, step in steps], **settings}
    try:
        return *pack_without(set()), []
    except Exception:
        members = [(name, *item) for name in modules for item in vars(modules[name]).items()]
    stuck = {(module, name) for module, name, value in members if not can_move(value)}
    names = sorted(f"{module}.{name}".removeprefix("__main__.") for module, name in stuck)
    # With no variable to blame, it is a class that only `__subclasses__` leads to.
    return *pack_without(stuck or {("", "")}), names or ["__subclasses__"]


def _describe(digests: dict[str, bytes]) -> None:
    """Leaves out the variables whose `digests` show that the replay has them right."""
    library = Library()
    addresses = Addresses("id" in marks.words)
    modules: dict[str, tuple[list[str] | None, dict[str, Any]]] = {}
    for module_name, module in _own_modules().items():
        members = {name: it for name, it in vars(module).items() if shapes.is_variable(name)}
        modules[module_name] = list(members), members
    variables = modules["__main__"][1]
    for name in () if addresses.is_wanted else digests.keys() & variables.keys():
        if shapes.digest(variables[name]) == digests[name]:
            del variables[name]
    # What the job has put into the library's modules is checked too, and so cannot go by that name.
    for path in [*Export.hidden, "builtins._"]:
        module_name, _, name = path.rpartition(".")
        module = library.modules.get(module_name)
        if module and name in vars(module) and (name == "_" or not name.startswith("_")):
            value = modules.setdefault(module_name, (None, {}))[1][name] = vars(module)[name]
            is_plain = type(value) in (list, dict, set) or library.is_own(type(value))
            if is_plain and library.names.get(id(value)) == (module, name):
                del library.names[id(value)]
    settings = {name: value for name, value in Export.settings.items() if name in MENDED}
    state = {"modules": modules, "settings": settings, "short hashes": _has_short_hashes()}
    state["outputs"] = Export.settings.get("outputs", {})
    if library.packages:
        state["versions"] = movable.versions(library.packages)
    Describer(*_begin_state(), library, Export.opened, addresses).describe(state)
    write(_rung.report, b"outline")


def _unread_input() -> int:
    """The bytes that were given and are still in a buffer. No more come while this runs."""
    stdin: Any = sys.__stdin__
    return 0 if stdin.closed else len(stdin.read().encode(stdin.encoding, stdin.errors))


def _unseeded_generators() -> list[random.Random]:
    """The job's own, which a fork must still reseed after they have moved."""
    # An interpreter that an earlier rung paused has noted none.
    watched = getattr(generators, "Watched", None)
    found = [weak() for weak in watched.unseeded.values()] if watched else []
    return [it for it in found if type(it) is random.Random and it is not vars(random)["_inst"]]


def _settings() -> dict[str, Any]:
    """Values, or the arguments for a function of the library; see `_apply` in unpack.py."""
    settings: dict[str, Any] = {
        "clocks": [time.time_ns() - time.monotonic_ns(), time.process_time_ns()],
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
    settings["unseeded"] = _unseeded_generators()
    if hasattr(builtins := sys.modules["builtins"], "_"):
        settings["builtins._"] = builtins._
    settings["filters"] = list(warnings.filters)
    if repr(decimal.getcontext()) != repr(decimal.Context()):
        settings["decimal.setcontext"] = [decimal.getcontext()]
    if csv.field_size_limit() != FIRST_FIELD_LIMIT:
        settings["csv.field_size_limit"] = [csv.field_size_limit()]
    if generator := sys.modules.get("numpy.random"):
        settings["numpy.random.set_bit_generator"] = [generator.get_bit_generator()]
        settings["numpy.random.set_state"] = [generator.get_state(legacy=False)]
    return settings
