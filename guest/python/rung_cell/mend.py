"""After a replay, gives the objects that it made the values that they had in wasm.

A replay may take another course: SQLite draws other numbers, a result rounds otherwise, the host
has edited a file. So each variable is walked beside its shape in wasm (shapes.py). Objects are
changed in place where they can be, so that a generator or a library that holds one sees it. A
variable that leads to something which differs and cannot be changed is deleted, and named.
"""

import collections
import contextlib
import copy
import functools
import importlib
import marshal
import math
import pickle
import sys
import types
import weakref
from typing import Any

from rung_cell import sets, shapes

# What the replay has no counterpart of, and what has been found to be beyond mending.
MISSING: Any = object()
FAILED: Any = object()
LIBRARY = ("/usr/", "<frozen ")
LAST_VALUE = "builtins._"
# What mending has put aside. Freeing it could run a finalizer on the session's files.
_dropped: list[Any] = []


class Mismatch(Exception):
    """An object differs from the one in wasm, and cannot be made like it."""


class Shape:
    """Stands for an object of wasm's that is not a built-in value."""

    __slots__ = ("kind", "label", "parts")
    kind: str
    label: Any
    parts: Any


def load(file: Any) -> dict[str, Any]:
    """Reads what `Describer` in rung_wasm/describer.py wrote."""
    known: dict[int, Shape] = collections.defaultdict(Shape)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return known[index]

    unpickler = Unpickler(file)
    state: dict[str, Any] = {}
    while batch := unpickler.load():
        for index, kind, label, parts in batch:
            if index is None:
                state[kind] = parts
            else:
                known[index].kind, known[index].label, known[index].parts = kind, label, parts
    return state


class Mender:
    def __init__(self, streams: list[Any], databases: list[Any], has_short_hashes: bool) -> None:
        """`streams` are the restored file objects, and `databases` the descriptions of SQLite's."""
        self.streams, self.databases = streams, databases
        self.has_short_hashes = has_short_hashes
        # The connections and cursors that were met, by the index of their descriptions.
        self.met: dict[int, Any] = {}
        self.changes = 0
        self.lost: list[str] = []
        # By the id of each of wasm's objects: that object, and what it has become.
        self._done: dict[int, tuple[Any, Any]] = {}
        # By id, the objects here that stand for one of those. It keeps their ids from being reused.
        self._taken: dict[int, Any] = {}
        self._sets: collections.deque[tuple[str, Any, Shape]] = collections.deque()
        self._variable = ""

    def mend_modules(
        self,
        modules: dict[str, tuple[list[str] | None, dict[str, Any]]],
        replayed_outputs: dict[int, Any],
        true_outputs: dict[int, Any],
    ) -> dict[int, Any]:
        """Each module has the names that it may keep, unless it is the library's, and members.

        Returns those of the earlier cells' values that could be mended.
        """
        for module, (names, members) in modules.items():
            if module not in sys.modules:
                self.lost.append(module)
                continue
            namespace = vars(sys.modules[module])
            for name in namespace.keys() - set(namespace if names is None else names):
                if shapes.is_variable(name):
                    _dropped.append(namespace.pop(name))
            for name, true in members.items():
                self._variable = f"{module}.{name}"
                try:
                    namespace[name] = self.mend(namespace.get(name, MISSING), true)
                except Exception:
                    self._lose(self._variable)
        self._variable = LAST_VALUE
        _dropped.append(dict(replayed_outputs))
        outputs = {}
        for number, true in true_outputs.items():
            with contextlib.suppress(Exception):
                outputs[number] = self.mend(replayed_outputs.get(number, MISSING), true)
        self.finish()
        return outputs

    def finish(self) -> None:
        """Mends the sets. Their members are in no order that would pair them, so they come last."""
        while self._sets:
            self._variable, replayed, true = self._sets.popleft()
            try:
                self._fill_set(replayed, true)
            except Exception:
                self._lose(self._variable)

    def _lose(self, variable: str) -> None:
        module, _, name = variable.rpartition(".")
        if not str(getattr(sys.modules[module], "__file__", "")).startswith(LIBRARY):
            _dropped.append(vars(sys.modules[module]).pop(name, None))
        # The last value is only a convenience.
        if variable != LAST_VALUE:
            self.lost.append(variable.removeprefix("__main__."))

    def mend(self, replayed: Any, true: Any) -> Any:
        """Gives `replayed` itself if it is, or has been made, what `true` stands for."""
        kind = type(true)
        if kind in shapes.ATOMS:
            return replayed if self._is_same_atom(replayed, true) else self._changed(true)
        if id(true) in self._done:
            result = self._done[id(true)][1]
            if result is FAILED:
                raise Mismatch
        else:
            try:
                result = self._mend_new(replayed, true)
            except Exception:
                self._done[id(true)] = true, FAILED
                raise
            self._pair(result, true)
        if result is not replayed and kind is tuple and _is_alike(result, replayed):
            return replayed
        return result if result is replayed else self._changed(result)

    def counterpart(self, true: Any) -> Any:
        """What one of wasm's objects has become."""
        result = self._done.get(id(true), (true, MISSING))[1]
        return MISSING if result is FAILED else result

    def _changed(self, value: Any) -> Any:
        self.changes += 1
        return value

    def _pair(self, result: Any, true: Any) -> Any:
        self._done[id(true)] = true, result
        self._taken[id(result)] = result
        return result

    def _is_same_atom(self, replayed: Any, true: Any) -> bool:
        if type(replayed) is not type(true):
            return False
        if type(true) is float:
            return repr(replayed) == repr(true)
        if replayed == true:
            return True
        # A hash of an interpreter with 32 bits would find nothing here.
        return self.has_short_hashes and type(true) is int and abs(true) <= 1 << 31 < abs(replayed)

    def _mend_new(self, replayed: Any, true: Any) -> Any:
        kind = type(true)
        if kind is tuple:
            old = replayed if type(replayed) is tuple else ()
            items = self._items(old, true)
            return replayed if old is replayed and are_same(items, old) else tuple(items)
        if kind is not Shape:
            is_free = type(replayed) is kind and id(replayed) not in self._taken
            return self._fill(self._pair(replayed if is_free else kind(), true), true)
        if true.kind == "named":
            return _find_named(replayed, *true.label)
        if true.kind == "stream":
            return self.streams[true.parts]
        if true.kind == "uncompared" and replayed is not MISSING:
            return replayed
        if true.kind in ("instance", "library instance"):
            # Its class comes first, since that pairs the members of an enumeration.
            cls = self.mend(type(replayed), true.parts[0])
            if id(true) in self._done:
                return self.mend(replayed, true)
            is_free = type(replayed) is cls and id(replayed) not in self._taken
            return self._instance(replayed if is_free else MISSING, true, cls)
        is_fixed = true.kind in ("reduced", "opaque") or type(replayed) is frozenset
        if replayed is MISSING or shapes.label(replayed) != true.label:
            replayed = MISSING
        elif id(replayed) in self._taken and not is_fixed:
            replayed = MISSING
        method = getattr(self, f"_mend_{true.kind}", None)
        if method is None:
            raise Mismatch
        return method(replayed, true)

    def _items(self, old: Any, true: Any) -> list[Any]:
        count = len(old)
        return [self.mend(old[at] if at < count else MISSING, it) for at, it in enumerate(true)]

    def _fill(self, container: Any, true: Any) -> Any:
        """`true` is a list, a dictionary or a bytearray, and `container` may be of a subclass."""
        if type(true) is dict:
            self._fill_dict(container, true)
        elif type(true) is list:
            old = list.copy(container)
            items = self._items(old, true)
            if not are_same(items, old):
                list.__setitem__(self._changed(container), slice(None), items)
        elif container != true:
            self._changed(container)[:] = true
        return container

    def _fill_dict(self, container: Any, true: dict[Any, Any]) -> None:
        pairs = list(dict.items(container))
        items, is_changed = [], len(pairs) != len(true)
        for at, (true_key, true_value) in enumerate(true.items()):
            old_key, old = pairs[at] if at < len(pairs) else (MISSING, MISSING)
            before = self.changes
            key = self.mend(old_key, true_key)
            is_changed |= self.changes != before
            if key is not old_key:
                old = dict.get(container, key, MISSING)
            value = self.mend(old, true_value)
            is_changed |= value is not old
            items.append((key, value))
        if is_changed:
            dict.clear(self._changed(container))
            dict.update(container, items)

    def _members(self, old: Any, true: Any, is_library: bool) -> dict[str, Any]:
        """The members that are to be set, and as `MISSING` those that are to go."""
        changed = {} if is_library else dict.fromkeys(old.keys() - true.keys(), MISSING)
        for name, true_value in true.items():
            member = old.get(name, MISSING)
            # The library may do a thing in another way in each tier.
            if is_library and _is_other_sort(member, true_value):
                continue
            value = self.mend(member, true_value)
            if value is not member:
                changed[name] = value
        return changed

    def _mend_set(self, replayed: Any, true: Shape) -> Any:
        if true.label[-1] == "set":
            replayed = self._pair(set() if replayed is MISSING else replayed, true)
            self._sets.append((self._variable, replayed, true))
            return replayed
        before = self.changes
        members = self._set_members(() if replayed is MISSING else replayed, true)
        is_same = replayed is not MISSING and self.changes == before
        return replayed if is_same and len(members) == len(replayed) else frozenset(members)

    def _set_members(self, replayed: Any, true: Shape) -> list[Any]:
        old = sets.describe(replayed)[0] if replayed else []
        equal = {member: member for member in old}
        free = (member for member in old if id(member) not in self._taken)
        by_target = {id(it()): it for it in old if type(it) is weakref.ref}
        members = []
        for member in true.parts[0]:
            partner = equal.get(member, self.counterpart(member))
            if partner is MISSING and by_target and getattr(member, "kind", None) == "opaque":
                target = self.counterpart(member.parts[-1]) if member.parts else MISSING
                partner = by_target.get(id(target), MISSING)
            if partner is MISSING or partner not in equal:
                partner = next(free, MISSING)
            members.append(self.mend(partner, member))
        return members

    def _fill_set(self, replayed: Any, true: Shape) -> None:
        before = self.changes
        members = self._set_members(replayed, true)
        if self.changes != before or len(members) != set.__len__(replayed):
            set.clear(self._changed(replayed))
            set.update(replayed, members)
        if not sets.arrange(replayed, members, *true.parts[1:]):
            self.lost.append("set-order")

    def _mend_cell(self, replayed: Any, true: Shape) -> Any:
        cell = self._pair(types.CellType() if replayed is MISSING else replayed, true)
        for value in self._items(shapes.parts("cell", cell), true.parts):
            cell.cell_contents = value
        return cell

    def _mend_function(self, replayed: Any, true: Shape) -> Any:
        code, module, true_cells, true_members = true.parts
        if replayed is MISSING:
            cells = [self._done.get(id(it), (it, types.CellType()))[1] for it in true_cells or ()]
            namespace = vars(sys.modules[module])
            replayed = types.FunctionType(marshal.loads(code), namespace, closure=tuple(cells))
        self._pair(replayed, true)
        for cell, true_cell in zip(replayed.__closure__ or (), true_cells or (), strict=True):
            if self.mend(cell, true_cell) is not cell:
                raise Mismatch
        old = shapes.parts("function", replayed)[-1]
        for name, value in self._members(old, true_members, False).items():
            setattr(replayed, name, value)
        return replayed

    def _mend_class(self, replayed: Any, true: Shape) -> Any:
        if replayed is MISSING:
            replayed = _find_named(MISSING, *true.label[1:])
            if id(replayed) in self._taken or shapes.label(replayed) != true.label:
                raise Mismatch
        self._pair(replayed, true)
        if not replayed.__flags__ & shapes.IMMUTABLE:
            # A class may have gained a cache, such as `__slotnames__`, from being looked at.
            old = {it: value for it, value in vars(replayed).items() if it in true.parts}
            for name, value in self._members(old, true.parts, False).items():
                type.__setattr__(replayed, name, value)
        return replayed

    def _instance(self, replayed: Any, true: Shape, cls: type) -> Any:
        _, true_payload, true_items, true_namespace, true_slots = true.parts
        base = shapes.native_base(cls)
        if replayed is not MISSING:
            self._pair(replayed, true)
        old = [shapes.PAYLOADS[base](replayed)] if true_payload and replayed is not MISSING else []
        payload = self._items(old, true_payload)
        is_new = replayed is MISSING or not are_same(payload, old)
        instance = self._pair(base.__new__(cls, *payload) if is_new else replayed, true)
        if type(true_items) is Shape:
            self._sets.append((self._variable, instance, true_items))
        elif true_items is not None:
            self._fill(instance, true_items)

        is_library = true.kind == "library instance" and not is_new
        namespace = shapes.namespace(instance, base)
        slots = {name: value for _, name, value in shapes.slots(instance)}
        in_namespace = {}
        if namespace is not None:
            if id(true_namespace) not in self._done:
                self._pair(namespace, true_namespace)
            in_namespace = self._members(namespace, true_namespace, is_library)
        in_slots = self._members(slots, true_slots, is_library)
        if _differs_only_in_its_hash(instance, (namespace or {}) | slots, in_namespace | in_slots):
            return instance
        for name, value in in_namespace.items():
            if value is MISSING:
                del namespace[name]  # type: ignore[union-attr]
            else:
                namespace[name] = value  # type: ignore[index]
        for name, value in in_slots.items():
            slot = next(vars(owner)[name] for owner in cls.__mro__ if name in vars(owner))
            if value is MISSING:
                slot.__delete__(instance)
            else:
                slot.__set__(instance, value)
        return instance

    def _mend_reduced(self, replayed: Any, true: Shape) -> Any:
        old: list[Any] = []
        if replayed is not MISSING:
            self._done[id(true)] = true, replayed
            old = shapes.parts("reduced", replayed)
        before = self.changes
        parts = self._items(old, true.parts)
        if old and (self.changes == before or _is_alike(parts, shapes.parts("reduced", replayed))):
            return replayed
        function, arguments, state, elements, pairs = parts
        made = vars(copy)["_reconstruct"](None, None, function, arguments, state, elements, pairs)
        if true.label[1:] == ("numpy", "ndarray") and old and replayed.flags.writeable:
            # Its views must see the change.
            if (replayed.shape, replayed.dtype) == (made.shape, made.dtype):
                replayed[...] = made
                return replayed
        return made

    def _mend_opaque(self, replayed: Any, true: Shape) -> Any:
        if replayed is MISSING:
            raise Mismatch
        self._pair(replayed, true)
        for old, true_part in zip(shapes.parts("opaque", replayed), true.parts, strict=True):
            part = self.mend(old, true_part)
            is_rounding = type(old) is type(part) is float and math.isclose(
                old, part, rel_tol=1e-12
            )
            if part is not old and not is_rounding and not _is_alike_value(old, part):
                raise Mismatch
        return replayed

    def _mend_database(self, replayed: Any, true: Shape) -> Any:
        from rung_cell import databases

        index, true_members = true.parts
        if self.databases[index] is None:
            raise Mismatch
        if replayed is MISSING:
            if true.label[1] != "sqlite3":
                raise Mismatch
            replayed = databases.blank(self.databases[index])
        self.met[index] = self._pair(replayed, true)
        for name, true_value in true_members.items():
            value = self.mend(getattr(replayed, name), true_value)
            if name != "connection":
                setattr(replayed, name, value)
        return replayed


def are_same(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


def _is_alike(first: Any, second: Any) -> bool:
    """Whether two values lead to the same objects, through built-in containers."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if kind is dict:
        return _is_alike(list(first.items()), list(second.items()))
    if kind in (list, tuple):
        return len(first) == len(second) and all(map(_is_alike, first, second))
    return kind in shapes.ATOMS and bool(first == second)


def _is_alike_value(first: Any, second: Any) -> bool:
    return type(first) in (tuple, frozenset) and type(first) is type(second) and first == second


def _is_other_sort(replayed: Any, true: Any) -> bool:
    if replayed is MISSING:
        return True
    if type(true) is Shape:
        return true.kind not in ("named", "stream") and shapes.label(replayed) != true.label
    return true is None and type(replayed) not in shapes.ATOMS


def _differs_only_in_its_hash(instance: Any, old: dict[str, Any], new: dict[str, Any]) -> bool:
    """A hash that it has cached may follow from an address, so the replay's is the one to keep."""
    name = next(iter(new), "")
    if len(new) != 1 or type(old.get(name)) is not int:
        return False
    members = [it for cls in type(instance).__mro__ for it in vars(cls).values()]
    codes = [it.__code__ for it in members if type(it) is types.FunctionType]
    if any("hash" in code.co_names and _sets_attribute(code, name) for code in codes):
        with contextlib.suppress(Exception):
            return bool(hash(instance) == old[name])
    return False


def _sets_attribute(code: types.CodeType, name: str) -> bool:
    import dis

    steps = dis.get_instructions(code)
    return any(it.opname in ("STORE_ATTR", "LOAD_CONST") and it.argval == name for it in steps)


def _find_named(replayed: Any, module: str, path: str) -> Any:
    try:
        owner = sys.modules.get(module) or importlib.import_module(module)
        found = functools.reduce(getattr, path.split("."), owner) if path else owner
    except (ImportError, AttributeError):
        # The name may be one that only wasm has.
        if replayed is MISSING:
            raise Mismatch from None
        return replayed
    # A function of the library's and its stand-in are as good as each other.
    is_routine = callable(found) and callable(replayed) and not isinstance(found, type)
    if is_routine and getattr(found, "__name__", None) == getattr(replayed, "__name__", MISSING):
        return replayed
    return found
