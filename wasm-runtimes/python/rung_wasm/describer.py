"""Writes the shapes of a session's objects, for rung_cell/mend.py to check a replay against."""

import contextlib
import pickle
import sqlite3
import types
from typing import Any

from rung_cell import arrays, databases, large_arrays, layouts, shapes
from rung_wasm.pickler import Addresses, Library, Opened

PLAIN = {tuple, list, dict, bytearray}


class Describer(pickle.Pickler):
    """Built-in values go as they are. Any other object goes as a number, and its shape later."""

    def __init__(
        self, file: Any, bulk: Any, library: Library, opened: Opened, addresses: Addresses
    ) -> None:
        super().__init__(file, protocol=5)
        self.large = large_arrays.Writer(bulk, library.floats.values(), not addresses.is_wanted)
        self.library, self.opened, self.addresses = library, opened, addresses
        self.indexes: dict[int, int] = {}
        # They also keep their ids from being reused.
        self.objects: list[Any] = []

    def describe(self, state: dict[str, Any]) -> None:
        self.dump([(None, name, None, value) for name, value in state.items()])
        done = 0
        while done < len(self.objects):
            batch = range(done, len(self.objects))
            done = batch.stop
            self.dump([(index, *self._shape(self.objects[index])) for index in batch])
        self.dump([(None, "identities", None, self.addresses.take())])
        self.dump([])

    def persistent_id(self, item: Any) -> int | None:
        kind = type(item)
        if self.addresses.is_wanted:
            self.addresses.note(item, self.library)
        if (kind in shapes.ATOMS or kind in PLAIN) and id(item) not in self.library.names:
            return None
        if id(item) not in self.indexes:
            self.indexes[id(item)] = len(self.objects)
            self.objects.append(item)
        return self.indexes[id(item)]

    def _shape(self, item: Any) -> tuple[str, Any, Any]:
        label = shapes.label(item)
        if id(item) in self.opened:
            kind, index, _ = self.opened[id(item)]
            if kind == "stream":
                return kind, label, index
            members = databases.members(item)
            if isinstance(item, sqlite3.Cursor):
                members["connection"] = item.connection
            return kind, label, (index, members)
        if isinstance(item, types.ModuleType):
            return "named", (item.__name__, ""), None
        if found := self.library.find(item):
            return "named", (found[0].__name__, found[1]), None
        if self.library.packages:
            with contextlib.suppress(pickle.PicklingError):
                if shape := self._packaged_shape(item):
                    return shape[0], label, shape[1]
        is_own = self.library.is_own(type(item))
        kind = shapes.kind_of(item, is_own)
        # The job's own way to pickle may leave something out, or have an effect.
        if kind == "reduced" and is_own and not isinstance(item, BaseException):
            kind = "opaque"
        try:
            return kind, label, shapes.parts(kind, item)
        except Exception:
            if kind != "reduced":
                raise
        return "opaque", label, shapes.parts("opaque", item)

    def _packaged_shape(self, item: Any) -> tuple[str, Any] | None:
        """The kind and the parts of an object that rung_cell/mend_packages.py mends."""
        if arrays.is_array(item) and (parts := arrays.take_apart(item, self.large)):
            form, root, data, state = parts
            return "array", (tuple(form), root, data, tuple(state))
        if layout := layouts.find(type(item)):
            cls = None if type(layout) is layouts.Pixels else type(item)
            return "packaged", (cls, layout.payload(item), tuple(layout.state(item)))
        return None
