"""After a replay, mends the objects of the movable packages: arrays, frames, figures, images."""

import marshal
import sys
from typing import Any

from rung_cell import arrays, large_arrays, layouts, movable
from rung_cell.mend import MISSING, Mender, Mismatch, Shape, are_same
from rung_cell.shapes import ATOMS

# Weak references to the objects that depend on one. Which of those are still alive, and their
# order, is up to the collector, so these cannot be paired with wasm's.
BACK_REFERENCES = ("_parents", "referenced_blocks")


class PackageMender(Mender):
    def __init__(self, versions: dict[str, object], *arguments: Any) -> None:
        """`versions` are the releases that wasm has."""
        super().__init__(*arguments)
        self._is_comparable = movable.versions(list(versions)) == versions
        # For each object with back references: its variable, itself, their name, and wasm's.
        self._back_references: list[tuple[str, Any, str, Any]] = []
        # Whether an object has been made, or given another member, so that those are out of date.
        self._has_relinked = False

    def finish(self) -> None:
        super().finish()
        while self._has_relinked and self._back_references:
            self._variable, item, name, true = self._back_references.pop()
            try:
                _set_member(item, name, self.mend(MISSING, true))
            except Exception:
                self._lose(self._variable)
            super().finish()

    def _mend_packaged(self, replayed: Any, true: Shape) -> Any:
        if not self._is_comparable:
            if replayed is MISSING:
                raise Mismatch
            return replayed
        true_class, true_payload, (true_items, true_namespace, true_fields) = true.parts
        old: tuple[Any, ...] = ()
        if replayed is not MISSING:
            old = layouts.of(type(replayed)).payload(self._pair(replayed, true))
        payload = self._items(old, true_payload)
        if replayed is MISSING and id(true) in self._done:
            # The payload has led back to this object.
            return self.mend(MISSING, true)
        item = replayed
        if replayed is MISSING or not are_same(payload, old):
            self._has_relinked = True
            if true_class is None:
                item = layouts.make_pixels(*payload)
            else:
                item = layouts.make(self.mend(type(replayed), true_class), *payload)
        self._pair(item, true)

        layout = layouts.of(type(item))
        items, namespace, fields = layout.state(item)
        if true_items is not None:
            before = self.changes
            mended = self.mend(items, true_items)
            if self.changes != before:
                layout.set_items(item, mended)
        if namespace is not None:
            if not layout.provided and id(true_namespace) not in self._done:
                self._pair(namespace, true_namespace)
            self._mend_members(item, namespace, true_namespace)
        self._mend_members(item, fields, true_fields)
        return item

    def _mend_members(self, item: Any, old: dict[str, Any], true: dict[str, Any]) -> None:
        old, true = dict(old), dict(true)
        for name in true.keys() & BACK_REFERENCES:
            old.pop(name, None)
            self._back_references.append((self._variable, item, name, true.pop(name)))
        for name, value in self._members(old, true, False).items():
            self._has_relinked |= type(value) not in ATOMS
            _set_member(item, name, value)

    def _mend_array(self, replayed: Any, true: Shape) -> Any:
        true_form, true_root, data, true_state = true.parts
        is_writeable, true_namespace, true_objects, positions = true_state
        root, old_form = _place_of(replayed)
        form = tuple(self._items(old_form, true_form))
        if true_root is not None:
            new_root = self.mend(MISSING if root is replayed else root, true_root)
            is_kept = new_root is root and form == old_form
            array = replayed if is_kept else arrays.build(form, new_root, None)
            self._pair(array, true)
        else:
            made = arrays.build(form, None, data)
            array = self._pair(replayed if root is replayed and form == old_form else made, true)
            row = arrays.memory_of(array)
            old = list(row if positions is None else row[positions]) if true_objects else []
            arrays.finish(made, (True, None, self._items(old, true_objects), positions))
            if array is not made and not _hold_the_same(row, arrays.memory_of(made)):
                # In place, for its views and for whatever else holds it.
                with arrays.thawed(self._changed(array)):
                    arrays.memory_of(array)[...] = arrays.memory_of(made)
            if isinstance(data, int):
                large_arrays.received[data] = None
        namespace = self.mend(getattr(array, "__dict__", None), true_namespace)
        arrays.fill(array, (is_writeable, namespace))
        return array


def _set_member(item: Any, name: str, value: Any) -> None:
    """Sets a field or a member of the `__dict__`, or removes it if the value is `MISSING`."""
    descriptor = layouts.of(type(item)).descriptors.get(name)
    if descriptor and value is MISSING:
        descriptor.__delete__(item)
    elif descriptor:
        descriptor.__set__(item, value)
    elif value is MISSING:
        del layouts.namespace_of(item)[name]
    else:
        layouts.namespace_of(item)[name] = value


def _place_of(array: Any) -> tuple[Any, tuple[Any, ...]]:
    """An array's root and its form. It has neither if it is missing, or cannot be looked into."""
    try:
        root = arrays.root_of(array)
        return root, tuple(arrays.form_of(array, root))
    except Exception:
        return None, ()


def _hold_the_same(first: Any, second: Any) -> bool:
    """Compares two rows of bytes, or of objects, a part at a time."""
    size = large_arrays.OBJECTS_PER_PICKLE
    for start in range(0, len(first), size):
        parts = first[start : start + size], second[start : start + size]
        if not first.dtype.hasobject:
            is_same = sys.modules["numpy"].array_equal(*parts)
        else:
            is_same = _exact_bytes(parts[0].tolist()) == _exact_bytes(parts[1].tolist())
        if not is_same:
            return False
    return True


def _exact_bytes(objects: list[Any]) -> bytes:
    """Stands for plain values by their types and values, and for any other by its identity."""
    if not ATOMS.issuperset(map(type, objects)):
        objects = [it if type(it) in ATOMS else (id(it),) for it in objects]
    # This version of the format does not show which of them are one object.
    return marshal.dumps(objects, 2)
