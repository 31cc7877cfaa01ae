"""What is known of each module of the stack."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from rung_stack.registries import Entry

    Stamp = tuple[int, int, int] | None


class Import:
    """What one module's import read and did, apart from the imports that it led to."""

    def __init__(self) -> None:
        # The modules that it imported, whether or not they were loaded already.
        self.imports: set[str] = set()
        # The top-level modules that it looked for in vain.
        self.missed: set[str] = set()
        # The environment variables that it read.
        self.variables: set[str] = set()
        # Whether it raised a warning that only Python's default filters hid.
        self.has_warned = False
        # The loggers that it wrote to, each with a level.
        self.logged: set[tuple[str, int]] = set()
        # The calls that repeat what it did to the rest of the interpreter.
        self.effects: list[Callable[[], object]] = []
        # What it put in other modules' registries.
        self.entries: list[Entry] = []

    def absorb(self, failed: Import) -> None:
        """Takes over the record of an import that this one tried, and that failed."""
        self.imports |= failed.imports
        self.missed |= failed.missed
        self.variables |= failed.variables
        self.has_warned |= failed.has_warned
        self.logged |= failed.logged
        self.effects += failed.effects
        self.entries += failed.entries

    def has_conditions(self) -> bool:
        return bool(self.missed or self.variables or self.has_warned or self.logged or self.entries)


# Every module that a stack's modules may hold: their own, and those of a newly started Python.
modules: dict[str, Any] = {}
# The stack's modules that the job has not imported, in the order of their loading.
hidden: dict[str, Any] = {}
# For each of the stack's modules: its place in that order, and the modules that it imports.
places: dict[str, int] = {}
imports: dict[str, frozenset[str]] = {}
# The records of the few imports that have conditions or effects.
records: dict[str, Import] = {}
# For each module that has a file: its path, and its stamp.
files: dict[str, tuple[str, Stamp]] = {}
# For each native module of an installed package: the modules that its own code imports.
native: dict[str, frozenset[str]] = {}
# The modules of which any copy is as good as another, and which come only with their importers:
# those that Cython's code makes if they are absent, and wasm's stand-ins.
interchangeable: set[str] = set()


def closure(name: str) -> tuple[set[str], set[str]]:
    """The hidden modules that come with `name`, and the other modules that those import."""
    inside: set[str] = set()
    reached = {name}
    frontier = {name}
    while frontier:
        inside |= frontier
        found = set().union(*map(imports.__getitem__, frontier)) - reached
        reached |= found
        frontier = hidden.keys() & found
    return inside, reached - inside


def importers(names: Iterable[str]) -> set[str]:
    """`names`, and every hidden module that leads to one of them."""
    found = set(names)
    frontier = found
    while frontier:
        frontier = {it for it in hidden.keys() - found if not imports[it].isdisjoint(frontier)}
        found |= frontier
    return found


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=places.__getitem__)


def namespace(module: object) -> dict[str, Any]:
    """A module's variables. Any other way to them could load a lazy module."""
    try:
        variables = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return variables if type(variables) is dict else {}


def stamp(path: str) -> Stamp:
    """What changes when the file at `path` does, or `None` if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
