"""Records what each module imports as it is loaded, while the snapshot is prepared."""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# For each module, the modules that it imported, in order.
imports: dict[str, list[str]] = {}
# For each module, the other names that it put in `sys.modules` itself, such as `os.path`.
aliases: dict[str, list[str]] = {}

_machinery: Any = sys.modules["_frozen_importlib"]
_real_import, real_load = builtins.__import__, _machinery._load_unlocked
_loading: list[str] = []


def start() -> None:
    vars(builtins)["__import__"] = _import
    _machinery._load_unlocked = lambda spec: record(spec.name, lambda: real_load(spec))


def stop() -> None:
    vars(builtins)["__import__"] = _real_import
    _machinery._load_unlocked = real_load


def record(name: str, load: Callable[[], object]) -> object:
    """Calls `load`, and notes what it imports as the doing of the module `name`."""
    before = set(sys.modules)
    imports[name] = []
    _loading.append(name)
    try:
        module = load()
    finally:
        _loading.pop()
    aliases[name] = [it for it in sys.modules if it not in before and it not in imports]
    imports.update((alias, []) for alias in aliases[name])
    _note(name)
    return module


def closure(*roots: str) -> list[str]:
    """All that importing `roots` loads, in the order in which they would finish."""
    started: set[str] = set()
    finished: list[str] = []

    def visit(name: str) -> None:
        if parent := name.rpartition(".")[0]:
            visit(parent)
        if name not in started:
            started.add(name)
            for other in (*imports.get(name, ()), *aliases.get(name, ())):
                visit(other)
            finished.append(name)

    for root in roots:
        visit(root)
    return finished


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> object:
    module = _real_import(name, globals, locals, fromlist, level)
    if level:
        name = _machinery._resolve_name(name, _machinery._calc___package__(globals), level)
    _note(name)
    for member in fromlist or ():
        _note(f"{name}.{member}")
    return module


def _note(name: str) -> None:
    if _loading and name in sys.modules and name not in imports[_loading[-1]]:
        imports[_loading[-1]].append(name)
