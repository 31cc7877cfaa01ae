"""Stand-ins for the native code that the VM's Python has and this one lacks.

A missing name would change a program's path: `hasattr(os, "fork")` would be false, and
`except ImportError` would hide the gap. So every such name exists, and using it climbs. The names
come from the VM's own interpreter, by way of recipe/describe_linux.py.
"""

from __future__ import annotations

import builtins
import gc
import marshal
import sys

import _rung
from rung_wasm import climbing
from rung_wasm.climbing import PROCESS, SOCKET, THREAD, climb, climber

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, NoReturn

MODULE_NEEDS = {
    "_hashlib": "OpenSSL",
    "_multiprocessing": PROCESS,
    "_posixshmem": PROCESS,
    "_posixsubprocess": PROCESS,
    "_signal": "signals",
    "_socket": SOCKET,
    "_ssl": SOCKET,
    "_thread": THREAD,
}
PROCESS_CALLS = ("fork", "posix_spawn", "wait")


def need_of(module: str, name: str) -> str:
    if module == "posix" and name.startswith(PROCESS_CALLS):
        return PROCESS
    return MODULE_NEEDS.get(module, "a Linux kernel")


def shadow_function(module: str, name: str) -> Any:
    shown = "os" if module == "posix" else module.lstrip("_")
    return climber(f"{shown}.{name}", need_of(module, name))


def as_builtin(function: Callable[..., object], module: str, name: str, doc: str) -> Any:
    """Unlike a function written in Python, it does not bind as a method or show in a traceback."""
    if type(function) is type(as_builtin):
        # For the message of a call with the wrong arguments.
        function.__qualname__ = name
    return _rung.make_builtin(function, module, name, doc)


def install(linux: dict[str, Any]) -> None:
    """Completes the built-in modules, and has the rest made up when they are imported."""
    for name, members in linux["modules"].items():
        if name in sys.builtin_module_names:
            _complete(__import__(name), members)
    described = {name: marshal.dumps(it) for name, it in linux["modules"].items()}
    needs = dict.fromkeys(linux["native"], "a native module")
    sys.meta_path.append(VmOnlyFinder(described, needs))

    # On Linux these are built in, so no file can take their names.
    first = {name: described[name] for name in linux["built_in"] if name in described}
    sys.meta_path.insert(1, VmOnlyFinder(first, {name: needs[name] for name in first}))
    vars(sys).update(builtin_module_names=linux["built_in"])
    # It would refuse a module that is built in only here.
    importer = sys.modules["_frozen_importlib"].BuiltinImporter
    importer.create_module = staticmethod(sys.modules["_imp"].create_builtin)


def _complete(module: ModuleType, members: dict[str, tuple[str, Any]]) -> None:
    name = module.__name__
    exceptions: dict[tuple[str, str, str], type] = {}
    for key, (kind, detail) in members.items():
        if kind == "constant" and (isinstance(detail, int) or not hasattr(module, key)):
            setattr(module, key, detail)
        elif kind == "class" and hasattr(module, key):
            # The type is immutable, but not the dictionary behind it.
            [methods] = gc.get_referents(vars(getattr(module, key)))
            methods.update({it: shadow_function(name, it) for it in detail if it not in methods})
        elif kind == "function":
            function = getattr(module, key, None) or shadow_function(name, key)
            if type(function) is not type(len):
                setattr(module, key, as_builtin(function, name, key, detail))
        elif hasattr(module, key):
            continue
        elif kind == "class":
            setattr(module, key, _shadow_class(name, key, detail))
        elif kind == "exception":
            setattr(module, key, exceptions.setdefault(detail, _exception(*detail)))
    missing = {key for key in members if not hasattr(module, key)}

    def __getattr__(key: str) -> NoReturn:
        if key in missing and not climbing.preloading:
            climb(f"{name}.{key}", need_of(name, key))
        raise AttributeError(f"module {name!r} has no attribute {key!r}")

    if missing:
        vars(module)["__getattr__"] = __getattr__


def _spec(name: str, loader: object) -> ModuleSpec:
    assert sys.__spec__ is not None
    return type(sys.__spec__)(name, loader, origin="built-in")  # type: ignore[arg-type]


def _shadow_class(module: str, name: str, attributes: Iterable[str]) -> type:
    """A class that can be subclassed and inspected, and climbs when it is instantiated."""
    stand_in = shadow_function(module, name)
    members = dict.fromkeys(["__new__", *attributes], stand_in)
    return type(name, (), {**members, "__module__": module, "__slots__": ()})


def _exception(module: str, name: str, ancestor: str) -> type:
    base: type = getattr(builtins, ancestor)
    return base if name == ancestor else type(name, (base,), {"__module__": module})


class VmOnlyFinder:
    """Knows the modules that only the VM has, and their needs. A described one can be loaded."""

    def __init__(self, described: dict[str, bytes], needs: dict[str, str]) -> None:
        self.described, self.needs = described, needs

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        known = self.described if climbing.preloading else self.needs
        return _spec(name, self) if name in known else None

    def create_module(self, spec: ModuleSpec) -> None:
        if spec.name not in self.described:
            climb(f"import {spec.name}", self.needs[spec.name])

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "readline":
            # pdb, and so doctest, sets these. With no terminal they have no effect.
            for name in ("set_completer", "set_completer_delims", "parse_and_bind"):
                setattr(module, name, lambda *setting: None)
        _complete(module, marshal.loads(self.described[module.__name__]))
