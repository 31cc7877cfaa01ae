"""Pickles a session's values exactly, or not at all. rung_cell/unpack.py describes the format.

The job's own modules, functions and classes go by value, and its instances go member by member,
past any `__reduce__` or `__getstate__` that might leave something out. The library's go by name.
"""

import copyreg
import functools
import gc
import io
import marshal
import pickle
import sys
import types
from typing import Any

from rung_cell import arrays, unpack
from rung_wasm.baseline import is_library

ATOMS = {type(None), bool, int, float, str, bytes}
UNNAMED = ATOMS | {tuple, frozenset, complex}
FILES = {io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom}
FUNCTION_MEMBERS = """__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__ __dict__
__annotations__ __type_params__""".split()
# How to read the built-in part of an instance, for each type that the job's classes may extend.
PAYLOADS: dict[type, Any] = {
    int: int.__index__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes.__bytes__,
    tuple: lambda instance: tuple(tuple.__iter__(instance)),
    frozenset: lambda instance: list(frozenset.__iter__(instance)),
}
ITEMS: dict[type, Any] = {list: list.__iter__, set: set.__iter__, dict: dict.items}


class Unmovable(Exception):
    """A copy would not be the same thing."""


class Library:
    """Where the library's objects can be found by name."""

    def __init__(self) -> None:
        self.modules = {name: module for name, module in sys.modules.items() if is_library(module)}
        self.names: dict[int, tuple[types.ModuleType, str]] = {}
        # Public names come last, and so win: a private one may be this tier's alone.
        for module in sorted(self.modules.values(), key=lambda it: not it.__name__.startswith("_")):
            if not module.__name__.startswith("rung_wasm"):
                for name, value in vars(module).items():
                    if type(value) not in UNNAMED and name not in ("_", "__builtins__"):
                        self.names[id(value)] = module, name
        self.names.update((id(vars(it)), (it, "__dict__")) for it in sys.modules.values() if it)

    def find(self, item: Any) -> tuple[types.ModuleType, str] | None:
        if isinstance(item, (type, types.FunctionType, types.BuiltinFunctionType)):
            module: Any = self.modules.get(item.__module__)
            try:
                if (
                    module
                    and functools.reduce(getattr, item.__qualname__.split("."), module) is item
                ):
                    return module, item.__qualname__
            except AttributeError:
                pass
            if not module and item.__module__ is not None:
                return None
        return self.names.get(id(item))


class Packer(pickle.Pickler):
    def __init__(self, library: Library, left_out: set[tuple[str, str]] | None) -> None:
        """Of the job's modules, all members go but `left_out`. If that is `None`, none do."""
        self.file = io.BytesIO()
        super().__init__(self.file, protocol=5)
        self.library, self.left_out = library, left_out
        self.indexes: dict[int, int] = {}
        # They also keep their ids from being reused.
        self.outlined: list[Any] = []
        self.recipes: list[tuple[Any, ...]] = []
        self.links: list[tuple[int, Any, int | None, object]] = []
        self.members: list[tuple[int | None, Any, object]] = []

    def pack(self, origin: int, values: dict[str, object]) -> bytes:
        self.members += [(None, name, value) for name, value in values.items()]
        linked = 0
        while self.members or linked < len(self.outlined):
            while linked < len(self.outlined):
                self._link(linked)
                linked += 1
            batch, self.members = self.members, []
            if batch:
                self.dump(batch)
        self.dump([])
        return marshal.dumps((origin, self.recipes, self.links)) + self.file.getvalue()

    def persistent_id(self, item: Any) -> int | None:
        if type(item) in UNNAMED:
            return None
        if id(item) in self.indexes:
            return self.indexes[id(item)]
        recipe = self._recipe(item)
        return None if recipe is None else self._outline(item, recipe)

    def _outline(self, item: object, recipe: tuple[Any, ...]) -> int:
        self.outlined.append(item)
        self.recipes.append(recipe)
        return self.indexes.setdefault(id(item), len(self.recipes) - 1)

    def _recipe(self, item: Any) -> tuple[Any, ...] | None:
        index, kind = self.persistent_id, type(item)
        if kind is types.ModuleType:
            name = item.__name__
            if not is_library(item):
                return "module", name, sys.modules.get(name) is item
            return "library", name, [it for it in self.library.modules if it.startswith(f"{name}.")]
        if found := self.library.find(item):
            return "member", index(found[0]), found[1]
        if kind is types.CellType:
            return ("cell",)
        if kind is types.FunctionType:
            namespace = index(item.__globals__)
            if namespace is None:
                namespace = self._outline(item.__globals__, ("globals",))
            return "function", item.__code__, namespace, list(map(index, item.__closure__ or ()))
        if kind in (property, classmethod, staticmethod):
            parts = [item.fget, item.fset, item.fdel] if kind is property else [item.__func__]
            if all(part is None or index(part) is not None for part in parts):
                rest = [item.__doc__] if kind is property else []
                return "wrapper", index(kind), list(map(index, parts)), rest
        return self._class_recipe(item) if isinstance(item, type) else None

    def _class_recipe(self, cls: type) -> tuple[Any, ...]:
        hooked = (base for base in cls.__mro__[1:-1] if "__init_subclass__" in vars(base))
        if cls.__flags__ & IMMUTABLE or any(map(self.library.find, hooked)):
            raise Unmovable(cls)
        namespace: dict[str, object] = {"__qualname__": cls.__qualname__}
        if "__slots__" in vars(cls):
            namespace["__slots__"] = [name for name in vars(cls) if _is_layout(cls, name)]
        bases = list(map(self.persistent_id, cls.__bases__))
        return "class", self.persistent_id(type(cls)), cls.__name__, bases, namespace

    def _link(self, owner: int) -> None:
        item, kind = self.outlined[owner], self.recipes[owner][0]
        members: dict[Any, Any] = {}
        if kind == "module" and self.left_out is not None:
            left_out = {name for module, name in self.left_out if module == item.__name__}
            members = {name: value for name, value in vars(item).items() if name not in left_out}
        elif kind == "globals":
            members = item
        elif kind == "cell":
            members = dict(zip(["cell_contents"], gc.get_referents(item), strict=False))
        elif kind == "class":
            names = (name for name in vars(item) if name != "_abc_impl")
            members = {name: vars(item)[name] for name in names if not _is_layout(item, name)}
        elif kind == "function":
            self.members += [(owner, name, getattr(item, name)) for name in FUNCTION_MEMBERS]
        for name, value in members.items():
            # Each name gets its place now, so that the order is kept.
            index, is_atom = self.persistent_id(value), type(value) in ATOMS
            self.links.append((owner, name, index, value if is_atom else None))
            if index is None and not is_atom:
                self.members.append((owner, name, value))

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if isinstance(item, BaseException) and item.__traceback__:
            raise Unmovable(item)
        if self._is_own(kind):
            return self._reduce_own(item)
        if kind is types.MethodType:
            return kind, (item.__func__, item.__self__)
        if kind is types.CodeType:
            return marshal.loads, (marshal.dumps(item),)
        if kind is types.MappingProxyType:
            return unpack.mapping_proxy, tuple(gc.get_referents(item))
        if kind in FILES and item.closed:
            return unpack.closed_file, (item.name, item.mode, getattr(item, "encoding", None))
        if array := arrays.reduce(item):
            return array
        reduce = copyreg.dispatch_table.get(kind)
        reduced = reduce(item) if reduce else item.__reduce_ex__(5)
        # A name to look it up by, and the library has no such name.
        if isinstance(reduced, str):
            raise Unmovable(item)
        return reduced

    def _is_own(self, cls: type) -> bool:
        return not cls.__flags__ & IMMUTABLE and not self.library.find(cls)

    def _reduce_own(self, instance: Any) -> tuple[Any, ...]:
        base: Any = type(instance)
        slots = []
        while self._is_own(base) or "__static_attributes__" in vars(base):
            base = base.__base__
        is_error = base.__module__ == "builtins" and issubclass(base, BaseException)
        if base is not object and base not in PAYLOADS and base not in ITEMS and not is_error:
            raise Unmovable(instance)
        for cls in type(instance).__mro__:
            for name, slot in vars(cls).items():
                if type(slot) is types.MemberDescriptorType and slot.__objclass__ is cls:
                    try:
                        value = slot.__get__(instance)
                    except AttributeError:
                        continue
                    if value is not None or not cls.__flags__ & IMMUTABLE:
                        slots.append((cls, name, value))
        if is_error:
            names = ("args", "__context__", "__cause__")
            slots[:0] = [(BaseException, name, getattr(instance, name)) for name in names]
        payload = [PAYLOADS[base](instance)] if base in PAYLOADS else []
        items = list(ITEMS[base](instance)) if base in ITEMS else None
        has_dict = any("__dict__" in vars(cls) for cls in type(instance).__mro__)
        namespace = base.__getattribute__(instance, "__dict__") if has_dict else None
        making, state = (type(instance), base, *payload), (base, items, namespace, slots)
        return unpack.new_instance, making, state, None, None, unpack.fill_instance


# Py_TPFLAGS_IMMUTABLETYPE: a type written in C.
IMMUTABLE = 1 << 8


def _is_layout(cls: type, name: str) -> bool:
    """Whether a member was made with the class: a slot, `__dict__` or `__weakref__`."""
    member = vars(cls)[name]
    kinds = (types.MemberDescriptorType, types.GetSetDescriptorType)
    return isinstance(member, kinds) and member.__objclass__ is cls
