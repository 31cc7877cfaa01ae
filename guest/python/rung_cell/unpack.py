"""Takes in a session's state, in the VM. rung_wasm/packing.py made it, in the same session.

The state is a marshalled outline, then pickles that share one memo. The outline has a recipe for
each module, function, class and cell, and the links among those. They come first, so that no value
is made before its class is whole. The pickles hold all other members, and the process's settings.
"""

import _abc
import abc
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
from rung_cell.records import Request

_held: list[bytes] = []


def serve(request: Request) -> int:
    _held.append(request.source)
    if request.action == "hold":
        return 0
    file = io.BytesIO(b"".join(_held))
    _held.clear()
    try:
        with warnings.catch_warnings(action="ignore"):
            settings = _unpack(file, request) if request.action == "unpack" else _mend(file)
        _apply(settings)
    except Exception:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


def _unpack(file: io.BytesIO, request: Request) -> dict[str, Any]:
    runner.start(request, is_session=True)
    origin, recipes, links = marshal.load(file)
    readings.continue_from(origin)
    made: list[Any] = []
    for recipe in recipes:
        made.append(_make(made, *recipe))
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
    return settings


def _make(made: list[Any], kind: str, *parts: Any) -> object:
    match kind, parts:
        case "library", (name, submodules):
            for submodule in submodules:
                importlib.import_module(submodule)
            return importlib.import_module(name)
        case "member", (owner, path):
            return functools.reduce(getattr, path.split("."), made[owner])
        case "module", (name, is_loaded):
            module = sys.modules[name] if name == "__main__" else types.ModuleType(name)
            return sys.modules.setdefault(name, module) if is_loaded else module
        case "globals", ():
            return {}
        case "cell", ():
            return types.CellType()
        case "function", (code, namespace, cells):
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


def _mend(file: io.BytesIO) -> dict[str, Any]:
    """After a replay, gives plain variables the values that they had, should any differ."""
    namespace = runner.State.namespace or {}
    settings, variables = marshal.load(file)
    for name, data in variables.items():
        namespace[name] = _mended(namespace.get(name), pickle.loads(data), set())
    return dict(settings)


def _mended(replayed: Any, true: Any, seen: set[int]) -> object:
    """Changes containers in place, so that whatever else holds them sees it."""
    kind = type(true)
    if type(replayed) is not kind:
        return true
    if kind in (list, dict) and id(replayed) not in seen:
        seen.add(id(replayed))
        if kind is dict:
            items = {key: _mended(replayed.get(key), item, seen) for key, item in true.items()}
            replayed.clear()
            replayed.update(items)
        else:
            pairs = zip(replayed + [None] * len(true), true, strict=False)
            replayed[:] = [_mended(old, new, seen) for old, new in pairs]
    elif kind is set and replayed != true:
        replayed.clear()
        replayed.update(true)
    return replayed if kind in (list, dict, set) or replayed == true else true


def _apply(settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        match name:
            case "files":
                _restore_files(value)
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
            case "builtins._":
                vars(sys.modules["builtins"])["_"] = value
            case _:
                module, _, function = name.rpartition(".")
                getattr(importlib.import_module(module), function)(*value)


def _restore_files(files: list[tuple[str, int, int, bytes | str | None]]) -> None:
    for path, _, _, contents in files:
        if contents is None:
            os.makedirs(path, exist_ok=True)
        elif isinstance(contents, str):
            os.symlink(contents, path)
        else:
            with open(path, "wb") as file:
                file.write(contents)
    for path, mode, modified, contents in reversed(files):
        os.utime(path, ns=(modified, modified), follow_symlinks=False)
        if not isinstance(contents, str):
            os.chmod(path, mode)
