"""Steers pure packages off the probes of the system that they make as they load.

Each probe would climb, for an answer that few jobs use.
"""

import sys
from collections.abc import Callable
from importlib import machinery
from types import ModuleType
from typing import Any

from rung_wasm import optional
from rung_wasm.packages import FOLDERS

Load = Callable[[], None]


def _without_ipv6_probe(module: ModuleType, load: Load) -> None:
    """urllib3 would bind a socket. Any use of the answer climbs."""
    _load_with("socket", "has_ipv6", False, load)
    vars(module)["HAS_IPV6"] = optional.thing(module.__name__, "HAS_IPV6")


def _without_search_for_programs(module: ModuleType, load: Load) -> None:
    """pypdf looks for jbig2dec. The pack says that it is absent from where apt would put it."""
    which = __import__("shutil").which
    _load_with("shutil", "which", lambda program: which(program, path="/usr/bin"), load)


STEERED = {
    "pypdf._configuration": _without_search_for_programs,
    "pypdf.filters": _without_search_for_programs,
    "urllib3.util.connection": _without_ipv6_probe,
}


def _load_with(library: str, name: str, value: object, load: Load) -> None:
    """Calls `load` while a member of the standard library has another value."""
    __import__(library)
    members = vars(sys.modules[library])
    real = members[name]
    members[name] = value
    try:
        load()
    finally:
        members[name] = real


class Loader(machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        plain = machinery.SourceFileLoader(self.name, self.path)
        members = vars(module)
        members["__loader__"] = members["__spec__"].loader = plain
        STEERED[self.name](module, lambda: plain.exec_module(module))


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> object:
        spec = machinery.PathFinder.find_spec(name, path) if name in STEERED else None
        if spec is None or spec.origin is None or not spec.origin.startswith(FOLDERS):
            return None
        spec.loader = Loader(name, spec.origin)
        return spec
