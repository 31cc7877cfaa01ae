"""Pickles a session's values exactly, or not at all. rung_cell/unpack.py describes the format.

The job's own modules, functions and classes go by value, and its instances go member by member,
past any `__reduce__` or `__getstate__` that might leave something out. The library's go by name.
The objects of the movable packages go member by member too; see rung_cell/layouts.py.
"""

import functools
import gc
import io
import marshal
import pickle
import sys
import types
from typing import Any

from rung_cell import (
    arrays,
    databases,
    large_arrays,
    layouts,
    movable,
    package_settings,
    sets,
    shapes,
    unpack,
)
from rung_cell.shapes import ATOMS, IMMUTABLE, ITEMS, PAYLOADS
from rung_wasm import marks, package_baseline
from rung_wasm.baseline import is_library

# By id: each open file object, connection and cursor's kind, its index, and whether it can go.
Opened = dict[int, tuple[str, int, bool]]

UNNAMED = ATOMS | {tuple, frozenset, complex}
FILES = {io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom}
FUNCTION_MEMBERS = """__name__ __qualname__ __module__ __doc__ __defaults__ __kwdefaults__ __dict__
__annotations__ __type_params__""".split()
# The longest text that goes in the outline, of which there are several copies.
MAX_INLINE = 1000
# The modules that Cython makes for itself.
CYTHON = ("_cython_", "_cyutility", "cython_runtime")
# Floats that programs compare by identity, which a pickle does not keep.
NAMED_FLOATS = (("math", "nan"), ("numpy", "nan"), ("numpy", "inf"))


class Unmovable(Exception):
    """A copy would not be the same thing."""


class Library:
    """Where the library's objects can be found by name."""

    def __init__(self) -> None:
        self.modules = {name: module for name, module in sys.modules.items() if is_library(module)}
        unimported = getattr(sys.modules.get("rung_wasm.hidden"), "unimported", ())
        self.imported = [name for name in self.modules if name not in unimported]
        # The movable packages that have been imported, and those that they have imported.
        self.packages = [
            name
            for name in (*movable.PACKAGES, *sorted(movable.HELPERS))
            if name in self.modules and not _is_stand_in(self.modules[name])
        ]
        self.changes = list(package_baseline.changes(self.packages))
        # The attributes that those changes set, each after its owner's id. They name nothing yet.
        self.rebound = {
            (id(owner), name)
            for _, (function, owner, contents, *_) in self.changes
            if function is package_settings.set_attributes
            for name in contents
        }
        self.names: dict[int, tuple[types.ModuleType, str]] = {}
        # Public names come last, and so win: a private one may be this tier's alone.
        for module in sorted(self.modules.values(), key=lambda it: not it.__name__.startswith("_")):
            if not module.__name__.startswith("rung_") or module.__name__.startswith("rung_cell"):
                self._add_names(module)
        self.names.update((id(vars(it)), (it, "__dict__")) for it in sys.modules.values() if it)
        self.floats: dict[int, float] = {}
        for module_name, name in NAMED_FLOATS:
            members = vars(self.modules[module_name]) if module_name in self.modules else {}
            if type(value := members.get(name)) is float:
                self.floats[id(value)] = value
                self.names[id(value)] = self.modules[module_name], name

    def _add_names(self, module: types.ModuleType) -> None:
        is_packaged = movable.package_of(module.__name__) in self.packages
        for name, value in vars(module).items():
            if type(value) in UNNAMED or name in ("_", "__builtins__"):
                continue
            if not is_packaged:
                self.names[id(value)] = module, name
            elif (id(module), name) not in self.rebound and _is_lasting(name, value):
                # What a package has from another library goes by that one's name.
                self.names.setdefault(id(value), (module, name))

    @functools.cached_property
    def places(self) -> dict[int, package_baseline.Place]:
        return package_baseline.places(self.packages)

    def find(self, item: Any) -> tuple[types.ModuleType, str] | None:
        if isinstance(item, (type, types.FunctionType, types.BuiltinFunctionType)):
            module: Any = self.modules.get(item.__module__)
            if module and self._follow(module, item.__qualname__) is item:
                return module, item.__qualname__
            if not module and item.__module__ is not None:
                return None
        return self.names.get(id(item))

    def _follow(self, owner: Any, path: str) -> object:
        for name in path.split("."):
            if (id(owner), name) in self.rebound:
                return None
            owner = getattr(owner, name, None)
        return owner

    def is_own(self, cls: type) -> bool:
        # pytz makes a class for each zone, whose pickle finds it again.
        return not (cls.__flags__ & IMMUTABLE or self.find(cls) or cls.__module__ == "pytz.tzfile")


def is_own_module(name: str) -> bool:
    """One that another module has made, as `pyexpat.errors` is, goes with its package."""
    if not sys.modules.get(name) or name.startswith(CYTHON):
        return False
    return not is_library(sys.modules.get(name.partition(".")[0]))


def _is_stand_in(package: Any) -> bool:
    return bool(package.__spec__.origin == "built-in")


def _is_lasting(name: str, value: object) -> bool:
    """Whether a member of a package's module is there in Linux as soon as that is imported."""
    is_on_demand = name.startswith("_") and not package_baseline.is_watched(name)
    return not is_on_demand and package_baseline.is_same_in_linux(value)


class Addresses:
    """Finds the objects whose `id` the job may have kept."""

    def __init__(self, is_wanted: bool) -> None:
        self.is_wanted = is_wanted
        self.objects: dict[int, Any] = {}
        self.numbers: set[int] = set()

    def note(self, item: Any, library: Library) -> None:
        if type(item) is int:
            self.numbers.add(item)
        elif type(item) not in (type(None), bool, float):
            self.objects[id(item)] = item
            # Its `id` may be part of a text.
            if library.is_own(type(item)):
                self.numbers.add(id(item))

    def take(self) -> list[tuple[Any, int]]:
        self.is_wanted = False
        return [
            (item, address) for address, item in self.objects.items() if address in self.numbers
        ]


class Filling:
    """Gives an object of a package its state, in a later pickle than the one that makes it."""

    def __init__(self, item: object, state: tuple[Any, ...]) -> None:
        self.item = item
        self.state = state


class Packer(pickle.Pickler):
    def __init__(
        self,
        file: Any,
        bulk: Any,
        library: Library,
        opened: Opened,
        left_out: set[tuple[str, str]] | None,
    ) -> None:
        """Of the job's modules, all members go but `left_out`. If that is `None`, none do.

        The data of large arrays is written to `bulk`.
        """
        super().__init__(file, protocol=5)
        self.library, self.opened, self.left_out = library, opened, left_out
        self.addresses = Addresses("id" in marks.words)
        takes_objects = not self.addresses.is_wanted
        self.large = large_arrays.Writer(bulk, library.floats.values(), takes_objects)
        self.unfilled: list[Filling] = []
        self.sets: dict[int, Any] = {}
        self.has_cached_hash = False
        self.indexes: dict[int, int] = {}
        # They also keep their ids from being reused.
        self.outlined: list[Any] = []
        self.recipes: list[tuple[Any, ...]] = []
        self.links: list[tuple[int, Any, int | None, object]] = []
        self.members: list[tuple[int | None, Any, object]] = []

    def pack(self, values: dict[str, object]) -> bytes:
        """Writes the pickles, and gives the outline."""
        self.members += [(None, name, value) for name, value in values.items()]
        linked = 0
        while self.members or self.unfilled or linked < len(self.outlined):
            while linked < len(self.outlined):
                self._link(linked)
                linked += 1
            batch, self.members = self.members, []
            if self.unfilled:
                batch.append((None, "filled", self.unfilled))
                self.unfilled = []
            if batch:
                self.dump(batch)
        # These hold only what has been pickled already.
        orders = [(it, *sets.describe(it)) for it in self.sets.values()]
        last = {"sets": orders, "identities": self.addresses.take()}
        self.dump([(None, name, value) for name, value in last.items() if value])
        self.dump([])
        return marshal.dumps((self.recipes, self.links))

    def persistent_id(self, item: Any) -> int | None:
        kind = type(item)
        if self.addresses.is_wanted:
            self.addresses.note(item, self.library)
        if kind is frozenset and len(item) > 1:
            self.sets[id(item)] = item
        if kind in UNNAMED and (kind is not float or id(item) not in self.library.floats):
            return None
        if id(item) in self.indexes:
            return self.indexes[id(item)]
        recipe = self._recipe(item)
        if recipe is None and issubclass(kind, set):
            self.sets[id(item)] = item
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
            below = [it for it in self.library.imported if it.startswith(f"{name}.")]
            return "library", name, below
        if id(item) in self.opened:
            opened_as, position, can_go = self.opened[id(item)]
            if not can_go or not kind.__flags__ & IMMUTABLE:
                raise Unmovable(item)
            return opened_as, position
        if found := self.library.find(item):
            return "member", index(found[0]), found[1]
        if place := self.library.places.get(id(item)):
            key_index = index(place.key)
            key = place.key if key_index is None else None
            return "place", index(place.owner), key, key_index, place.is_attribute, kind.__name__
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
            namespace["__slots__"] = [name for name in vars(cls) if shapes.is_layout(cls, name)]
        bases = list(map(self.persistent_id, cls.__bases__))
        # `__subclasses__` lists them in the order in which they are made.
        for base in cls.__bases__:
            for sibling in self._own_subclasses(base):
                if sibling is cls:
                    break
                self.persistent_id(sibling)
        return "class", self.persistent_id(type(cls)), cls.__name__, bases, namespace

    def _own_subclasses(self, base: type) -> list[type]:
        if base is object:
            return []
        subclasses: list[type] = type.__subclasses__(base)
        others = [it for it in subclasses if it.__module__ not in self.library.modules]
        if self.library.is_own(base):
            return others
        # A stack's hidden modules have classes too.
        return [it for it in others if is_own_module(it.__module__)]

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
            members = shapes.class_members(item)
            # No name need lead to a subclass, which `__subclasses__` still finds.
            for subclass in self._own_subclasses(item) if self.left_out == set() else ():
                self.persistent_id(subclass)
        elif kind == "database":
            self.members += [(owner, *member) for member in databases.members(item).items()]
        elif kind == "function":
            self.members += [(owner, name, getattr(item, name)) for name in FUNCTION_MEMBERS]
        for name, value in members.items():
            # Each name gets its place now, so that the order is kept.
            index = self.persistent_id(value)
            is_long = type(value) in (str, bytes) and len(value) > MAX_INLINE
            is_atom = type(value) in ATOMS and not is_long
            self.links.append((owner, name, index, value if is_atom else None))
            if index is None and not is_atom:
                self.members.append((owner, name, value))

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if isinstance(item, BaseException) and item.__traceback__:
            raise Unmovable(item)
        if kind is Filling:
            return layouts.fill, (item.item, item.state)
        if self.library.packages and (layout := layouts.find(kind)):
            return self._reduce_packaged(item, layout)
        if self.library.is_own(kind):
            return self._reduce_own(item)
        if kind is types.MethodType:
            return kind, (item.__func__, item.__self__)
        if kind is types.CodeType:
            return marshal.loads, (marshal.dumps(item),)
        if kind is types.MappingProxyType:
            return unpack.mapping_proxy, tuple(gc.get_referents(item))
        if kind in FILES and item.closed:
            return unpack.closed_file, (item.name, item.mode, getattr(item, "encoding", None))
        if special := arrays.reduce(item, self.large) or layouts.reduce_time_zone(item):
            return special
        # lxml's pickles, where it has any, leave the tree behind.
        if movable.package_of(kind.__module__) in ("lxml", *movable.HELPERS):
            raise Unmovable(item)
        reduced = shapes.reduce(item)
        # A name to look it up by, and the library has no such name.
        if isinstance(reduced, str):
            raise Unmovable(item)
        return reduced

    def _reduce_packaged(self, item: Any, layout: layouts.Layout) -> tuple[Any, ...]:
        payload, state = layout.payload(item), tuple(layout.state(item))
        if type(layout) is layouts.Pixels:
            return layouts.make_pixels, payload
        making = layouts.make, (type(item), *payload)
        if layout.cls.__hash__ is not object.__hash__:  # type: ignore[comparison-overlap]
            return *making, state, None, None, layouts.fill
        # A figure's graph is too deep for a pickler, and no set needs this one's state.
        self.unfilled.append(Filling(item, state))
        return making

    def _reduce_own(self, instance: Any) -> tuple[Any, ...]:
        base: Any = type(instance)
        while self.library.is_own(base) or "__static_attributes__" in vars(base):
            base = base.__base__
        is_error = base.__module__ == "builtins" and issubclass(base, BaseException)
        if base is not object and base not in PAYLOADS and base not in ITEMS and not is_error:
            raise Unmovable(instance)
        slots = shapes.slots(instance)
        if is_error:
            names = ("args", "__context__", "__cause__")
            slots[:0] = [(BaseException, name, getattr(instance, name)) for name in names]
        payload = [PAYLOADS[base](instance)] if base in PAYLOADS else []
        items = list(ITEMS[base](instance)) if base in ITEMS else None
        namespace = shapes.namespace(instance, base)
        if "hash" in marks.words and not self.has_cached_hash:
            values = [*(namespace or {}).values(), *(value for _, _, value in slots)]
            self.has_cached_hash = _caches_a_hash_of_addresses(instance, values)
        making, state = (type(instance), base, *payload), (base, items, namespace, slots)
        return unpack.new_instance, making, state, None, None, unpack.fill_instance


def _caches_a_hash_of_addresses(instance: Any, values: list[Any]) -> bool:
    """Whether it keeps its own hash, which may have come from an object's or a class's address."""
    if type(type(instance).__hash__) is not types.FunctionType:
        return False
    try:
        own = hash(instance)
    except Exception:
        return False
    if abs(own) < 1 << 16 or not any(type(it) is int and it == own for it in values):
        return False
    members = [it for cls in type(instance).__mro__ for it in vars(cls).values()]
    codes = [it.__code__ for it in members if type(it) is types.FunctionType]
    names = {name for code in codes if "hash" in code.co_names for name in code.co_names}
    return not names.isdisjoint({"type", "__class__", "id"}) or not shapes.digest(values)
