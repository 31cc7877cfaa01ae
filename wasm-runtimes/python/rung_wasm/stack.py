"""A stack in wasm: the packages that one of the data pack's snapshots has imported.

`rung_stack` records and hides them, as it does in the VM. The modules of the standard library that
they hold stay with hidden.py. The host's side is recipes/src/python/stack.rs.
"""

import os
import sys
from collections.abc import Callable, Iterator

from rung_stack import conditions, graph, loading
from rung_stack.tier import Tier
from rung_wasm import (
    baseline,
    hidden,
    installed,
    native,
    optional,
    packages,
    stack_rehearsal,
    system,
)


class Wasm(Tier):
    """Files that only a bundle can replace, and native modules that start only once."""

    def __init__(self) -> None:
        # For each top-level module that has been looked for: the names that a file of it may have.
        self.entries: dict[str, bytes] = {}

    def open_files(self) -> object:
        return system.open_descriptors()

    def has_other_packages(self) -> bool:
        # This climbs once the session's VM has installed something, as any search would.
        os.stat(hidden.LIBRARY)
        return installed.Bundle.is_read

    def changed_files(self, names: set[str]) -> Iterator[str]:
        return (name for name in names if name.partition(".")[0] in installed.Bundle.modules)

    def may_hold(self, entry: str, names: set[str]) -> set[str]:
        self.note_entries(names)
        is_doubtful = hidden.may_hold(entry, b"/".join([self.entries[name] for name in names]))
        return names if is_doubtful else set()

    def note_entries(self, names: set[str]) -> None:
        for name in names - self.entries.keys():
            self.entries[name] = hidden.entries_for(name)

    def import_unstacked(self, names: set[str]) -> set[str]:
        return hidden.show(names)

    def run_import(self, names: set[str], show: Callable[[set[str]], None]) -> None:
        records = [graph.records[name] for name in graph.records.keys() & names]
        with baseline.importing(entry.table for it in records for entry in it.entries):
            show(names)
        for name in graph.native.keys() & names & sys.modules.keys():
            native.started.pop(name, None)

    def forget_native(self, names: set[str]) -> None:
        """A native module serves a new import, if it holds nothing that has been dropped and would
        read the same variables."""
        if any(name.startswith(self.native_variables) for name in os.environ):
            return
        for name in graph.native.keys() & names:
            if graph.native[name].isdisjoint(names) and name not in graph.records:
                native.started[name] = graph.modules[name]


def load(libraries: list[str]) -> None:
    """Imports the top-level modules `libraries`, and hides them."""
    folders = set(sys.path_importer_cache)
    tier = Wasm()
    hidden.show(set(hidden.unimported))
    loading.begin(tier)
    loading.load(libraries, _parts())

    stacked = {name: graph.modules[name] for name in graph.places}
    baseline.set_aside.update(stacked)
    graph.interchangeable.update(name for name, it in stacked.items() if optional.is_stand_in(it))
    # Only a package that is loading finds this stand-in, whatever is on the path.
    conditions.Start.origins.pop("ctypes", None)
    tier.note_entries(set(conditions.Start.origins))
    hidden.hide()
    stack_rehearsal.rehearse(libraries)
    native.started.update(dict.fromkeys(graph.native))
    _forget_listings(folders)


def _parts() -> Iterator[str]:
    """What each native package that is in the stack asks to have preloaded."""
    for project, adaptation in packages.ADAPTATIONS.items():
        if not graph.modules.keys().isdisjoint(packages.modules_of(project)):
            yield from getattr(hidden.preloaded.get(adaptation), "PRELOADED", ())


def _forget_listings(folders: set[str]) -> None:
    """Keeps only the finders of `folders`. A job's bundle may have other files in the packages'
    folders, with the same times."""
    for folder in sys.path_importer_cache.keys() - folders:
        del sys.path_importer_cache[folder]
    installed.forget_listings()
    if metadata := graph.modules.get("importlib.metadata"):
        metadata.FastPath.__new__.cache_clear()
