"""The tables of one module that the import of another adds to, as seaborn's does to matplotlib's
colour maps. An entry is there only once the job has imported the module that made it."""

from __future__ import annotations

from rung_stack import graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# For each module: the attributes that lead to each of its dictionaries and lists.
REGISTRIES = {
    "PIL.Image": "ID OPEN MIME SAVE SAVE_ALL EXTENSION DECODERS ENCODERS",
    "matplotlib.cm": "_colormaps._cmaps",
    "matplotlib.units": "registry",
    "inspect": "__dict__",
    "mimetypes": "__dict__",
    "xml.etree.ElementTree": "_namespace_map",
}
ABSENT = object()


class Entry:
    """One change to a registry. A list is taken as a set, whose members are its keys."""

    def __init__(self, table: Any, key: object, former: object, value: object) -> None:
        self.table = table
        self.key = key
        self.former = former
        self.value = value

    def read(self) -> object:
        if isinstance(self.table, list):
            return self.key in self.table or ABSENT
        return self.table.get(self.key, ABSENT)

    def write(self, value: object) -> None:
        if isinstance(self.table, list):
            if value is ABSENT:
                self.table.remove(self.key)
            else:
                self.table.append(self.key)
        elif value is ABSENT:
            del self.table[self.key]
        else:
            self.table[self.key] = value


class Registry:
    """A table, with its contents when its own module had loaded, and when it was last looked at."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.first = self.last = _contents(table)

    def changes_since(self, before: dict[object, object]) -> list[Entry]:
        now = self.last = _contents(self.table)
        entries = (
            Entry(self.table, key, before.get(key, ABSENT), now.get(key, ABSENT))
            for key in (before | now if now != before else ())
        )
        return [entry for entry in entries if entry.value is not entry.former]


_watched: dict[str, list[Registry]] = {}


def _contents(table: Any) -> dict[object, object]:
    return dict.fromkeys(table, True) if isinstance(table, list) else dict(table)


def watch(name: str, module: object) -> None:
    """Call it when the module `name` has loaded."""
    if name not in REGISTRIES or name in _watched:
        return
    _watched[name] = []
    for path in REGISTRIES[name].split():
        table = module
        for attribute in path.split("."):
            table = getattr(table, attribute, None)
        # Another version has other insides.
        if isinstance(table, (dict, list)):
            _watched[name].append(Registry(table))


def changes() -> list[Entry]:
    """What has changed since the last call."""
    return [entry for it in _all() for entry in it.changes_since(it.last)]


def take_back() -> None:
    for registry in _all():
        for entry in registry.changes_since(registry.first):
            entry.write(entry.former)
        registry.last = registry.first


def _all() -> Iterator[Registry]:
    return (registry for registries in _watched.values() for registry in registries)


def misfits(records: dict[str, graph.Import]) -> Iterator[str]:
    """The modules whose import would find other entries in the place of its own."""
    planned: dict[tuple[int, object], object] = {}
    for name in graph.in_order(name for name, record in records.items() if record.entries):
        for entry in records[name].entries:
            place = id(entry.table), entry.key
            if planned.get(place, entry.read()) is not entry.former:
                yield name
            planned[place] = entry.value
