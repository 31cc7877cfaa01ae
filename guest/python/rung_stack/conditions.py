"""Finds the hidden modules that a real import would not make as they are."""

from __future__ import annotations

import os
import sys

from rung_stack import effects, graph, libraries, registries
from rung_stack.tier import Tier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_machinery: Any = sys.modules["_frozen_importlib"]
_path_finder = sys.modules["_frozen_importlib_external"].PathFinder


class Start:
    """What the stack was loaded with."""

    # The folders that were searched, apart from the script's.
    path: list[str] = []
    # The top-level modules, each with the origin of its spec.
    origins: dict[str, object] = {}
    # For each module that another imports: its functions and classes.
    members: dict[str, dict[str, object]] = {}
    # For each module: the variables that hold a clock or `os.urandom`, and where that came from.
    clocks: dict[str, list[tuple[str, Any, str]]] = {}


def note_start() -> None:
    """Call it once the stack is loaded and hidden."""
    Start.path = sys.path[1:]
    clocks = {id(value): ("time", name) for name, value in _members(sys.modules["time"]).items()}
    clocks[id(os.urandom)] = "os", "urandom"
    for name, module in graph.modules.items():
        if name in Start.members:
            continue
        Start.members[name] = members = _members(module)
        if name not in graph.hidden:
            continue
        spec = graph.namespace(module).get("__spec__")
        if "." not in name and getattr(spec, "name", None) == name:
            Start.origins[name] = getattr(spec, "origin", None)
        for key in [key for key, value in members.items() if id(value) in clocks]:
            source, member = clocks[id(members.pop(key))]
            Start.clocks.setdefault(name, []).append((key, sys.modules[source], member))
    # Those are followed by `rebind_clocks`.
    Start.members["time"].clear()
    Start.members["os"].pop("urandom", None)


def _members(module: object) -> dict[str, object]:
    return {name: value for name, value in graph.namespace(module).items() if callable(value)}


def rebind_clocks(names: set[str]) -> None:
    """Gives `from time import time` what it would get now, such as a rerun's stand-in."""
    for name in Start.clocks.keys() & names:
        variables = graph.namespace(graph.modules[name])
        for key, source, member in Start.clocks[name]:
            variables[key] = getattr(source, member, variables[key])


def misfits(inside: set[str], outside: set[str]) -> set[str]:
    """The modules `inside` that cannot be used. They import the modules `outside`, which the job
    has had its hands on."""
    records = {name: graph.records[name] for name in graph.records.keys() & inside}
    found = set(_hold_what_is_gone(inside, outside))
    found.update(_are_found_elsewhere(inside, records))
    found.update(_read_other_variables(inside, records))
    found.update(name for name, record in records.items() if _would_be_heard(record))
    found.update(registries.misfits(records))
    found.update(libraries.misfits(inside))
    return found


def _hold_what_is_gone(inside: set[str], outside: set[str]) -> Iterator[str]:
    """The job has replaced a module, or one of its functions or classes."""
    yield from (name for name in sys.modules.keys() & inside if not _has_equal_copy(name))
    for name in outside:
        module = graph.modules[name]
        if _has_equal_copy(name):
            continue
        if sys.modules.get(name, ...) is not module:
            yield from (it for it in inside if name in graph.imports[it])
        elif gone := _replaced_members(name, graph.namespace(module)):
            for importer in (it for it in inside if name in graph.imports[it]):
                if not gone.isdisjoint(map(id, Start.members[importer].values())):
                    yield importer


def _has_equal_copy(name: str) -> bool:
    if name not in graph.interchangeable:
        return False
    copies = sys.modules.get(name, graph.modules[name]), graph.modules[name]
    first, second = (getattr(graph.namespace(it).get("__spec__"), "origin", None) for it in copies)
    return first == second


def _replaced_members(name: str, variables: dict[str, object]) -> set[int]:
    members = Start.members[name]
    try:
        if members.items() <= variables.items():
            return set()
    except Exception:
        # A replacement's `==` may do anything.
        pass
    return {id(value) for key, value in members.items() if variables.get(key) is not value}


def _are_found_elsewhere(inside: set[str], records: dict[str, graph.Import]) -> Iterator[str]:
    """The search for a module would end at another file, or the file has changed."""
    missed = set().union(*(record.missed for record in records.values()))
    appeared = sys.modules.keys() & missed
    doubtful = (Start.origins.keys() & inside) | (missed - appeared)
    if Tier.current.has_other_packages():
        yield from Tier.current.changed_files(inside)
    elif doubtful and not _foreign_finders():
        doubtful = _on_the_jobs_path(doubtful)

    for name in doubtful:
        spec = _machinery._find_spec(name, None)
        if name in missed:
            appeared.update([name] if spec else [])
        elif spec is None or spec.origin != Start.origins[name] or _has_other_loader(name, spec):
            yield name
    yield from (name for name, record in records.items() if not appeared.isdisjoint(record.missed))

    for finder in _foreign_finders():
        for name in inside - doubtful:
            package = graph.modules.get(name.rpartition(".")[0])
            folders = graph.namespace(package).get("__path__")
            if folders is not None and _comes_first(finder) and finder.find_spec(name, folders):
                yield name


def _has_other_loader(name: str, spec: Any) -> bool:
    """A hook of the job's wants to see the module load."""
    own = graph.modules[name].__spec__.loader
    is_usual = type(spec.loader) is type(own) or _is_rungs(spec.loader)
    return bool(_foreign_finders()) and not is_usual


def _is_rungs(hook: object) -> bool:
    return str(getattr(hook, "__module__", "")).startswith("rung_")


def _foreign_finders() -> list[Any]:
    known = (*effects.Start.finders, *effects.own_finders)
    return [
        finder
        for finder in sys.meta_path
        if finder not in known and hasattr(finder, "find_spec") and not _is_rungs(finder)
    ]


def _comes_first(finder: object) -> bool:
    finders: list[object] = list(sys.meta_path)
    return _path_finder not in finders or finders.index(finder) < finders.index(_path_finder)


def _on_the_jobs_path(names: set[str]) -> set[str]:
    """Those of `names` whose search may be affected by the job's own folders, or its path."""
    if [entry for entry in sys.path if entry in Start.path] != Start.path:
        return names
    found: set[str] = set()
    for entry in sys.path:
        if entry not in Start.path:
            found |= Tier.current.may_hold(entry, names)
    return found


def _read_other_variables(inside: set[str], records: dict[str, graph.Import]) -> Iterator[str]:
    native = graph.native.keys() & inside
    if not native and not any(record.variables for record in records.values()):
        return
    differences = dict(os.environ).items() ^ effects.Start.variables.items()
    changed = {name for name, _ in differences - effects.own_variables.items()}
    for name, record in records.items():
        read = changed & record.variables
        if read and not read <= libraries.followed_variables(name):
            yield name
    if any(name.startswith(Tier.current.native_variables) for name in changed):
        yield from native


def _would_be_heard(record: graph.Import) -> bool:
    """The job has asked for warnings or log lines that the import kept to itself."""
    if record.has_warned and "warnings" in sys.modules:
        usual = effects.Start.filters + effects.own_filters
        filters = graph.modules["warnings"].filters
        if any(it[0] != "ignore" and it[3] is None and it not in usual for it in filters):
            return True
    logging = graph.modules["logging"]
    return any(level >= _level_of(logging, name) for name, level in record.logged)


def _level_of(logging: Any, name: str) -> int:
    """A logger's effective level. Asking `logging` for that would make the logger."""
    loggers = logging.root.manager.loggerDict
    while name:
        if level := getattr(loggers.get(name), "level", 0):
            return int(level)
        name = name.rpartition(".")[0]
    return int(logging.root.level)
