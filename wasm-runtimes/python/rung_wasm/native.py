"""What an import does when its search ends at native code, or at a package that needs some.

It climbs, unless that code is linked into this interpreter, or a package is merely looking as it
loads. See optional.py.
"""

import _imp
import sys
from collections.abc import Iterable
from importlib import machinery
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rung_wasm import optional
from rung_wasm.climbing import PACKAGE, climb
from rung_wasm.packages import SITE

EXTENSIONS = "/usr/lib/python3.13/lib-dynload"
# The modules there that the image has, and that Debian's Python lacks by itself.
PACKAGED_APART = {"_gdbm", "_tkinter"}
# Native modules whose package offers them beside its Python code, and not in place of it.
EXTRAS = {"yaml._yaml"}
# The native packages whose `__version__` is their release's, each with the project's name.
VERSIONED = {it: it for it in "cryptography lxml matplotlib numpy pandas pyarrow scipy".split()}
VERSIONED["PIL"] = "pillow"
# The packages' native modules that this interpreter has; see packages/link.
LINKED = frozenset(__import__("_rung_linked").names if _imp.is_builtin("_rung_linked") else ())

# The top-level modules of the packages that do without their native code.
slowed = {"markupsafe"}
# The linked modules that a stack has started and the job has not been given. Each can start only
# once, so a real import gets that same module, or climbs if the value here is `None`.
started: dict[str, ModuleType | None] = {}


class ExtensionLoader(machinery.ExtensionFileLoader):
    """Loads a Linux extension module's file."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if self._is_linked():
            if self.name not in started:
                return super().create_module(spec)
            return started[self.name] or climb(f"this import of {self.name}", "a new Python")
        top = spec.name.partition(".")[0]
        if optional.looker() == top:
            if spec.name in EXTRAS:
                return optional.stand_in(spec.name)
            if top in slowed:
                raise ImportError(f"{spec.name} is native code", name=spec.name)
        what = f"import {spec.name}"
        if self.path.startswith(SITE):
            optional.climb_for(what, spec.name, "a native module")
        climb(what, "a native module")

    def exec_module(self, module: ModuleType) -> None:
        if self._is_linked():
            super().exec_module(module)

    def _is_linked(self) -> bool:
        return self.name in LINKED and self.path.startswith(SITE)


class PackageLoader:
    """Loads a package of which this tier has only the name."""

    def __init__(self, members: dict[str, object]) -> None:
        self.members = members

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        if not optional.looker():
            climb(f"import {spec.name}", PACKAGE, spec.name)
        return optional.stand_in(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self.members)


LOADERS: list[Any] = [
    (ExtensionLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


class LibraryFinder:
    """The finder of the standard library's native modules. shadows.py answers for most of them."""

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        if name not in PACKAGED_APART:
            return None
        path = f"{EXTENSIONS}/{name}{machinery.EXTENSION_SUFFIXES[0]}"
        return ModuleSpec(name, ExtensionLoader(name, path), origin=path)


def install(suffixes: list[str]) -> None:
    """Has Linux's extension modules found, which would else seem not to be there."""
    machinery.EXTENSION_SUFFIXES[:] = suffixes
    sys.path_hooks[-1] = machinery.FileFinder.path_hook(*LOADERS)
    sys.path_importer_cache[EXTENSIONS] = LibraryFinder()


def spec_of_module(name: str, origin: str, **members: object) -> ModuleSpec:
    loader: Any = PackageLoader(members)
    return ModuleSpec(name, loader, origin=origin)


def spec_of_package(name: str, folder: str, entries: Iterable[str]) -> ModuleSpec:
    """`entries` are those of `folder`. Packages ask for a version before they use another."""
    prefix = f"{VERSIONED.get(name)}-"
    records = (it for it in entries if it.startswith(prefix) and it.endswith(".dist-info"))
    versions = [it.removeprefix(prefix).removesuffix(".dist-info") for it in records]
    members = {"__version__": versions[0]} if len(versions) == 1 else {}
    spec = spec_of_module(name, f"{folder}/{name}/__init__.py", **members)
    spec.submodule_search_locations = [f"{folder}/{name}"]
    return spec
