"""Takes in a session's state, in the VM. rung_wasm/packing.py made it, in the same session.

The state is the data of any large arrays, an outline, the descriptions of open files and databases,
and then pickles that share one memo. The outline has a recipe for each module, function, class and
cell, and the links among those. They come first, so that no value is made before its class is
whole. The pickles hold all other members, and the settings of the process and of its packages.

After a replay there is no outline, and the pickles hold the shapes that mend.py goes by.
"""

import _abc
import abc
import collections
import functools
import importlib
import io
import marshal
import os
import pickle
import sys
import types
import warnings
from typing import Any

from rung_cell import readings, runner
from rung_cell.records import Request, write, write_text

# The pieces of a state that have come so far.
_held: collections.deque[Any] = collections.deque()
# After a replay: the digests of its variables that hold only built-in values.
_digests: dict[str, bytes] = {}


def serve(request: Request) -> int:
    """Takes one step of a climb. The scheduler says in which order they come."""
    lost: list[str] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            settings = _act(request, lost)
        _apply(settings, lost)
    except MemoryError:
        runner.State.send(b"out_of_memory 0\n")
        return 1
    except Exception:
        sys.excepthook(*sys.exc_info())
        return 1
    write_text(runner.State.send, b"lost", " ".join("".join(name.split()) for name in lost))
    return 0


def _act(request: Request, lost: list[str]) -> dict[str, Any]:
    runner.State.is_replay = request.action == "replay"
    if request.action == "replay":
        if "sqlite3-callbacks" in request.values(b"hidden"):
            _module("databases").record_callbacks()
    elif request.action == "release":
        _release(request)
    elif request.action == "hold":
        import mmap

        # Unlike the heap's, this memory is given back as soon as it has been read.
        piece = mmap.mmap(-1, len(request.source), flags=mmap.MAP_PRIVATE)
        piece[:] = request.source
        _held.append(piece)
    else:
        _held.append(io.BytesIO(request.source))
        file = io.BufferedReader(HeldPieces())
        settings = _unpack(file, request, lost) if request.action == "unpack" else _mend(file, lost)
        if large_arrays := sys.modules.get("rung_cell.large_arrays"):
            large_arrays.received.clear()
        return settings
    return {}


def _load_past_arrays(file: Any) -> Any:
    """Takes in the large arrays that a state opens with, and returns its first other pickle."""
    first = pickle.load(file)
    return _module("large_arrays").read(file, first) if type(first) is list else first


def _module(name: str) -> Any:
    """One that only some moves need."""
    return importlib.import_module(f"rung_cell.{name}")


class HeldPieces(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while _held:
            if data := _held[0].read(len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            _held.popleft().close()
        return 0


def _unpack(file: Any, request: Request, lost: list[str]) -> dict[str, Any]:
    runner.start(request, is_session=True)
    recipes, links = marshal.loads(_load_past_arrays(file))
    descriptors, streams, databases = pickle.load(file)
    opened = {"stream": _restore_files(descriptors, streams, lost), "database": []}
    if databases:
        opened["database"] = [it is not None and _module("databases").blank(it) for it in databases]
        objects = {index: it for index, it in enumerate(opened["database"]) if it}
        _module("databases").restore(databases, objects, lost)
    del descriptors, streams, databases
    made: list[Any] = []
    for kind, *parts in recipes:
        made.append(opened[kind][parts[0]] if kind in opened else _make(made, kind, *parts))
    for owner, name, index, value in links:
        _set(made[owner], name, value if index is None else made[index])

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return made[index]

    unpickler = Unpickler(file)
    settings: dict[str, Any] = {}
    while batch := unpickler.load():
        for owner, name, value in batch:
            _set(settings if owner is None else made[owner], name, value)
    _held.clear()
    return settings


def _restore_files(descriptors: Any, streams: Any, lost: list[str]) -> list[Any]:
    if not descriptors and "rung_cell.open_files" not in sys.modules:
        return []
    return list(_module("open_files").restore(descriptors, streams, lost))


def _make(made: list[Any], kind: str, *parts: Any) -> object:
    match kind, parts:
        case "library", ("rung_cell.ipython", _):
            return _module("earlier_state").display_module()
        case "library", (name, submodules):
            for submodule in submodules:
                _import_if_present(submodule)
            return importlib.import_module(name)
        case "member", (owner, path):
            return functools.reduce(getattr, path.split("."), made[owner])
        case "place", (owner, key, key_index, is_attribute, type_name):
            key = key if key_index is None else made[key_index]
            return _module("package_settings").member_of(made[owner], key, is_attribute, type_name)
        case "module", (name, is_loaded):
            module = sys.modules[name] if name == "__main__" else types.ModuleType(name)
            return sys.modules.setdefault(name, module) if is_loaded else module
        case "globals", ():
            return {}
        case "cell", ():
            return types.CellType()
        case "function", (code, namespace, cells):
            if b"rung_cell.magics" in marshal.dumps(code):
                sys.modules["rung_cell.magics"] = _module("earlier_state")
            closure = tuple(made[cell] for cell in cells)
            return types.FunctionType(code, made[namespace], closure=closure)
        case "wrapper", (wrapper, functions, rest):
            return made[wrapper](*(None if at is None else made[at] for at in functions), *rest)
        case "class", (meta, name, bases, namespace):
            # Past the metaclass, which has had its say.
            cls = type.__new__(made[meta], name, tuple(made[base] for base in bases), namespace)
            if isinstance(cls, abc.ABCMeta):
                _abc._abc_init(cls)
            return cls
    raise ValueError(f"no recipe for a {kind}")


def _import_if_present(name: str) -> None:
    """A package that is built for wasm may have a module that its wheel does without."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise


def _set(owner: Any, name: Any, value: object) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    elif isinstance(owner, type):
        type.__setattr__(owner, name, value)
    elif isinstance(owner, types.ModuleType):
        vars(owner)[name] = value
    else:
        setattr(owner, name, value)


def new_instance(cls: type, base: Any, *payload: object) -> object:
    """An instance of the job's own class, made without running any of the job's code."""
    return base.__new__(cls, *payload)


def fill_instance(instance: Any, state: tuple[Any, Any, Any, Any]) -> None:
    base, items, namespace, slots = state
    if namespace is not None:
        base.__setattr__(instance, "__dict__", namespace)
    for owner, name, value in slots:
        vars(owner)[name].__set__(instance, value)
    if items is not None:
        base.__init__(instance, items)


def mapping_proxy(mapping: dict[Any, Any]) -> object:
    return types.MappingProxyType(mapping)


def closed_file(name: object, mode: str, encoding: str | None) -> object:
    with open(os.devnull, mode.replace("x", "w"), encoding=encoding) as file:
        stream: Any = file
        getattr(stream, "buffer", stream).raw.name = name
    return file


def _release(request: Request) -> None:
    """Lets go of the files that a replay has had, and reports digests of its plain variables."""
    if "_sqlite3" in sys.modules:
        _module("databases").release()
    _module("open_files").release()
    os.chdir("/")
    _digests.update(_digest_variables())
    write(runner.State.send, b"digests", marshal.dumps(_digests))


def _digest_variables() -> dict[str, bytes]:
    shapes = _module("shapes")
    variables = (runner.State.namespace or {}).items()
    digests = {name: shapes.digest(it) for name, it in variables if shapes.is_variable(name)}
    return {name: digest for name, digest in digests.items() if digest}


def _mend(file: Any, lost: list[str]) -> dict[str, Any]:
    mend = _module("mend")
    descriptors, streams, databases = _load_past_arrays(file)
    state = mend.load(file)
    _held.clear()
    arguments = _restore_files(descriptors, streams, lost), databases, state["short hashes"]
    if "versions" in state:
        mender = _module("mend_packages").PackageMender(state["versions"], *arguments)
    else:
        mender = mend.Mender(*arguments)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(1 << 30)
    replayed = _module("history").outputs
    outputs = mender.mend_modules(state["modules"], replayed, state.get("outputs", {}))
    has_differed = mender.changes > 0
    settings = mender.mend(mend.MISSING, state["settings"])
    settings["outputs"] = outputs
    settings["identities"] = []
    for item, address in state.get("identities", ()):
        if (mended := mender.counterpart(item)) is not mend.MISSING:
            settings["identities"].append((mended, address))
    sys.setrecursionlimit(limit)
    if databases or "rung_cell.databases" in sys.modules:
        _module("databases").restore(databases, mender.met, lost)
    lost += mender.lost
    if has_differed:
        # A variable that was right may have shared an object with one that was not.
        unsent = _digests.keys() - state["modules"]["__main__"][1].keys()
        digests = _digest_variables()
        namespace = runner.State.namespace or {}
        for name in sorted(unsent & namespace.keys()):
            if digests.get(name) != _digests[name]:
                del namespace[name]
                lost.append(name)
        # What was worked out from such a hash has its old value, which new ones disagree with.
        lost += ["32-bit-hashes"] * state["short hashes"]
    return dict(settings)


def _apply(settings: dict[str, Any], lost: list[str]) -> None:
    for name, value in settings.items():
        match name:
            case "clocks":
                readings.continue_clocks(*value)
            case "sets":
                arranged = [_module("sets").arrange(*description) for description in value]
                lost += ["set-order"] * (not all(arranged))
            case "identities":
                _module("identities").keep(value)
            case "unseeded":
                for generator in value:
                    _module("generators").note_unseeded(generator)
            case "environment":
                os.environ.clear()
                os.environ.update(value)
            case "filters":
                vars(warnings)["filters"][:] = value
                vars(warnings)["_filters_mutated"]()
            case "lines":
                importlib.import_module("linecache").cache.update(value)
            case "sys.path" | "sys.argv":
                getattr(sys, name[4:])[:] = value
            case "notebook":
                _module("notebook").restore(value, settings.get("outputs", {}))
            case "packages":
                for function, *arguments in value:
                    function(*arguments)
            case "outputs" | "filled":
                continue
            case "builtins._":
                vars(sys.modules["builtins"])["_"] = value
            case _:
                module, _, function = name.rpartition(".")
                getattr(importlib.import_module(module), function)(*value)
