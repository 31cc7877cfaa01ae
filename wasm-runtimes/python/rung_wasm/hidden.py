"""Keeps the preloaded modules out of sight until a job imports them.

Importing one puts it in `sys.modules` with all that it would have imported, and runs no code. That
is one step, unless something else could answer to one of those names. Then Python's own machinery
looks for each, and a preloaded module is used only where the search ends at its file.
"""

from __future__ import annotations

import _imp
import posix
import sys

import _rung
from rung_cell import frames
from rung_wasm import import_graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any

LIBRARY = "/usr/lib/python3.13"
ABSENT_ARCHIVE = "/usr/lib/python313.zip"
# The modules of the finders that never answer for a preloaded module in another's place.
KNOWN_FINDERS = ("_frozen_importlib", "rung_")
# The answer to a search that has found nothing; see src/host/search.rs.
NOT_FOUND = b"\0"

# Every module of the snapshot, and those of them that the job has not imported.
preloaded: dict[str, ModuleType] = {}
unimported: dict[str, ModuleType] = {}

_machinery: Any = sys.modules["_frozen_importlib"]
_path_finder = sys.modules["_frozen_importlib_external"].PathFinder
_real_find_and_load, _real_load = _machinery._find_and_load, import_graph.real_load
# The modules that a newly started Python does not have.
_late: dict[str, ModuleType] = {}
# Those that are their package's attribute only once they have been imported.
_detached: set[str] = set()
# Native modules that this tier has added to, which a second import must not lose.
_adapted: set[str] = set()
# For each module: all that comes with it, and the names among those that a file could take.
_closures: dict[str, tuple[dict[str, ModuleType], frozenset[str]]] = {}
# For each of those names: the entries of a folder that would take it, with slashes between them.
_entries: dict[str, bytes] = {}


def install(at_start: Iterable[str], adapted: Iterable[str]) -> None:
    """Hides every module but those that Linux's Python has `at_start`."""
    preloaded.update(sys.modules)
    visible = set(import_graph.closure(*at_start))
    _late.update((name, module) for name, module in preloaded.items() if name not in visible)
    _adapted.update(adapted)
    for name, module in _late.items():
        modules = {it: preloaded[it] for it in import_graph.closure(name) if it in preloaded}
        _closures[name] = modules, frozenset(filter(_is_found_on_the_path, modules))
        package, _, member = name.rpartition(".")
        is_member = package and vars(preloaded[package]).get(member) is module
        if is_member and name not in import_graph.closure(package):
            _detached.add(name)
    for name in filter(_is_found_on_the_path, preloaded):
        _entries[name] = entries_for(name)
    for hook in _find_and_load, _load_unlocked:
        setattr(_machinery, hook.__name__, frames.as_machinery(hook))
    hide()


def hide() -> None:
    """Takes back every import of a preloaded module."""
    unimported.update(_late)
    for name in _late:
        sys.modules.pop(name, None)
    for name in _detached:
        package, _, member = name.rpartition(".")
        vars(preloaded[package]).pop(member, None)


class shown:
    """A `with` block in which rung's own code finds every preloaded module in `sys.modules`."""

    def __enter__(self) -> None:
        self.added = {name: it for name, it in unimported.items() if name not in sys.modules}
        sys.modules.update(self.added)

    def __exit__(self, *error: object) -> None:
        for name in self.added:
            sys.modules.pop(name, None)


def show(names: set[str]) -> set[str]:
    """Imports those of `names` that are hidden, unless the search would end at another module.
    Returns those that it has imported."""
    wanted = (unimported.keys() & names) - sys.modules.keys()
    if not wanted:
        return wanted
    modules: dict[str, ModuleType] = {}
    findable: set[str] = set()
    for name in wanted:
        modules.update(_closures[name][0])
        findable.update(_closures[name][1])
    if not _show_all(modules, frozenset(findable)):
        for name in sorted(wanted):
            if _is_found(name.partition(".")[0]):
                _machinery._gcd_import(name)
    return {name for name in wanted if sys.modules.get(name) is preloaded[name]}


def _is_found(name: str) -> bool:
    """Whether an import of the top-level `name` would give the preloaded module."""
    if name in sys.modules:
        return sys.modules[name] is preloaded[name]
    origin = getattr(_machinery._find_spec(name, None), "origin", None)
    return origin == getattr(preloaded[name].__spec__, "origin", ...)


def import_for(name: str, others: Iterable[str]) -> None:
    """Imports `others`, which the preloaded module `name` holds. Climbs if one is not its own."""
    for other in others:
        try:
            is_same = _machinery._gcd_import(other) is preloaded[other]
        except Exception:
            is_same = False
        if not is_same:
            _rung.climb(f"import {name} with another module named {other} needs a new Python")


def _is_found_on_the_path(name: str) -> bool:
    return "." not in name and name not in sys.builtin_module_names and not _imp.is_frozen(name)


def _find_and_load(name: str, import_: Callable[..., object]) -> object:
    if name in unimported and name not in sys.modules and _show_all(*_closures[name]):
        return preloaded[name]
    try:
        return _real_find_and_load(name, import_)
    except BaseException as error:
        frames.drop_own_frame(error)
        raise


def _show_all(modules: dict[str, ModuleType], findable: frozenset[str]) -> bool:
    """Does nothing, and gives false, if something else could answer to one of the names."""
    loaded, new = sys.modules, {}
    for other, module in modules.items():
        if other in unimported and other not in loaded:
            new[other] = module
        elif loaded.get(other) is not module:
            return False
    if _has_another_finder() or _is_earlier_on_the_path(findable.intersection(new)):
        return False
    loaded.update(new)
    for other in new:
        del unimported[other]
    for other in _detached.intersection(new):
        package, _, member = other.rpartition(".")
        setattr(preloaded[package], member, new[other])
    return True


def _has_another_finder() -> bool:
    for finder in sys.meta_path or ():
        if finder is _path_finder:
            return False
        if not str(getattr(finder, "__module__", "")).startswith(KNOWN_FINDERS):
            break
    return True


def _is_earlier_on_the_path(names: frozenset[str]) -> bool:
    """Whether the search for one of `names` might end elsewhere than in the standard library."""
    if not names:
        return False
    for entry in sys.path:
        if entry == LIBRARY:
            return False
        if entry != ABSENT_ARCHIVE and may_hold(entry, b"/".join([_entries[it] for it in names])):
            break
    return True


def entries_for(name: str) -> bytes:
    """The entries of a folder that would take the module `name`, with slashes between them."""
    suffixes = ["", *preloaded["importlib.machinery"].all_suffixes()]
    return "/".join(name + suffix for suffix in suffixes).encode()


def may_hold(entry: str, entries: bytes) -> bool:
    """Asks the host once, however many the `entries` and however large the folder."""
    try:
        folder = (entry if entry.startswith("/") else f"{posix.getcwd()}/{entry}").encode()
    except (AttributeError, OSError, TypeError, ValueError):
        return True
    return b"\0" in folder or _rung.call(b"\0%b\0%b" % (folder, entries)) != NOT_FOUND


def _load_unlocked(spec: Any) -> object:
    name = spec.name
    own = getattr(_late.get(name), "__spec__", None)
    if own is None or own.origin != spec.origin or type(own.loader) is not type(spec.loader):
        try:
            return _real_load(spec)
        except BaseException as error:
            frames.drop_own_frame(error)
            raise
    if name not in unimported and name not in _adapted:
        if name == "random":
            # The snapshot's is the one that a climb and a copy of the session know.
            _rung.climb("a second import of random needs a new Python")
        return _real_load(spec)

    for other in (name, *import_graph.aliases.get(name, ())):
        sys.modules[other] = _late[other]
        unimported.pop(other, None)
    # A package may have bound a submodule's name to something else, as `unittest.main` is.
    members = dict(vars(_late[name]))
    import_for(name, (it for it in import_graph.imports.get(name, ()) if it in preloaded))
    vars(_late[name]).update(members)
    return _late[name]
