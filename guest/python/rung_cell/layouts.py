"""Takes the objects of the movable packages apart, and makes them again, member by member.

Their own pickles leave out what ties one object to another: a column's link to its frame, a
figure's canvas and callbacks. An object here is a payload, from which it is made, and a state. A
`Layout` has what is particular to one kind of object, which is mostly what C code holds of it.
"""

import enum
import pickle
import sys
import types
import weakref
import zlib
from typing import Any, Generic, NamedTuple

from rung_cell import movable, shapes

DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
# The standard library's classes that the packages' objects are tied together with.
WEAK = (weakref.ref, weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary)


class State(NamedTuple):
    # What it holds as a built-in container: a list of its items, or a dictionary.
    items: Any
    namespace: dict[str, Any] | None
    # Its slots, and the attributes that C code holds.
    fields: dict[str, Any]


class Layout:
    """An object whose native part is `base`, and holds nothing but `fields`."""

    fields: tuple[str, ...] = ()
    # The members of its `__dict__` that `make` provides.
    provided: tuple[str, ...] = ()

    def __init__(self, cls: type, base: Any) -> None:
        self.cls = cls
        self.base = base
        self.descriptors = {
            name: member
            for owner in reversed(cls.__mro__)
            for name, member in vars(owner).items()
            if (type(member) in DESCRIPTORS and name in self.fields) or _is_slot(owner, member)
        }

    def payload(self, item: Any) -> tuple[Any, ...]:
        """The arguments of `make`. Any that is worked out for the purpose must be immutable."""
        return (shapes.PAYLOADS[self.base](item),) if self.base in shapes.PAYLOADS else ()

    def make(self, *payload: Any) -> Any:
        return self.base.__new__(self.cls, *payload)

    def items(self, item: Any) -> Any:
        if issubclass(self.base, dict):
            return dict(self.base.items(item))
        return list(self.base.__iter__(item)) if self.base in (list, set) else None

    def set_items(self, item: Any, items: Any) -> None:
        self.base.clear(item)
        if issubclass(self.base, dict):
            for key, value in items.items():
                self.base.__setitem__(item, key, value)
        else:
            self.base.__init__(item, items)

    def state(self, item: Any) -> State:
        namespace = namespace_of(item)
        if namespace and self.provided:
            namespace = {name: it for name, it in namespace.items() if name not in self.provided}
        fields = {}
        for name, descriptor in self.descriptors.items():
            try:
                fields[name] = descriptor.__get__(item)
            except AttributeError:
                continue
        return State(self.items(item), namespace, fields)


def _is_slot(owner: type, member: Any) -> bool:
    is_own = type(member) is types.MemberDescriptorType and member.__objclass__ is owner
    return is_own and "__slots__" in vars(owner)


def namespace_of(item: Any) -> Any:
    return object.__getattribute__(item, "__dict__") if type(item).__dictoffset__ else None


class DefaultDict(Layout):
    fields = ("default_factory",)


class WeakReference(Layout):
    def payload(self, item: Any) -> tuple[Any, ...]:
        return self.base.__call__(item), item.__callback__

    def make(self, *payload: Any) -> Any:
        target, callback = payload
        # A reference whose target has gone is made to one that goes at once.
        return self.base.__new__(self.cls, set() if target is None else target, callback)


class BlockManager(Layout):
    fields = ("blocks", "axes", "_known_consolidated", "_is_consolidated", "_blknos", "_blklocs")


class Block(Layout):
    fields = ("values", "_mgr_locs", "refs")

    def payload(self, item: Any) -> tuple[Any, ...]:
        return (item.ndim,)

    def make(self, *payload: Any) -> Any:
        anywhere = sys.modules["pandas._libs.internals"].BlockPlacement(0)
        return self.base.__new__(self.cls, None, anywhere, *payload)


class BlockValuesRefs(Layout):
    fields = ("referenced_blocks", "clear_counter")


class BlockPlacement(Layout):
    def payload(self, item: Any) -> tuple[Any, ...]:
        columns = item.indexer
        if type(columns) is slice:
            return True, (columns.start, columns.stop, columns.step)
        return False, tuple(columns.tolist())

    def make(self, *payload: Any) -> Any:
        is_slice, numbers = payload
        return self.cls(slice(*numbers) if is_slice else list(numbers))


class BackedByArray(Layout):
    def payload(self, item: Any) -> tuple[Any, ...]:
        return item._ndarray, item._dtype

    def make(self, *payload: Any) -> Any:
        item = self.base.__new__(self.cls)
        self.base.__init__(item, *payload)
        return item


class Indexer(BackedByArray):
    """`loc` and its like."""

    def payload(self, item: Any) -> tuple[Any, ...]:
        return item.name, item.obj


class Index(Layout):
    def state(self, item: Any) -> State:
        # The hash table is built again at the next look-up.
        namespace_of(item).get("_cache", {}).pop("_engine", None)
        return super().state(item)


class AggRenderer(Layout):
    provided = (
        *("_renderer", "copy_from_bbox", "draw_gouraud_triangles", "draw_image", "draw_markers"),
        *("draw_path_collection", "draw_quad_mesh"),
    )

    def payload(self, item: Any) -> tuple[Any, ...]:
        pixels = zlib.compress(memoryview(item._renderer).tobytes(), 1)
        return item.width, item.height, item.dpi, pixels

    def make(self, *payload: Any) -> Any:
        *arguments, pixels = payload
        item: Any = object.__new__(self.cls)
        sys.modules["matplotlib.backends.backend_agg"].RendererAgg.__init__(item, *arguments)
        if data := zlib.decompress(pixels):
            memoryview(item._renderer).cast("B")[:] = data
        return item


class Image(Layout):
    def payload(self, item: Any) -> tuple[Any, ...]:
        members = namespace_of(item)
        if type(members.get("_im")).__name__ == "ImagingCore" and members.get("_readonly"):
            raise pickle.PicklingError("an image shares its pixels with a buffer")
        return ()


class Pixels(Layout):
    """The native part of one of Pillow's images."""

    def payload(self, item: Any) -> tuple[Any, ...]:
        # Packed into bits, a pixel of 1 would come back as 255.
        is_bilevel = item.mode == "1"
        data = bytes(item) if is_bilevel else sys.modules["PIL.Image"].Image()._new(item).tobytes()
        try:
            mode = item.getpalettemode()
        except ValueError:
            return item.mode, item.size, data, None
        return item.mode, item.size, data, (mode, mode, item.getpalette(mode, mode))

    def make(self, *payload: Any) -> Any:
        mode, size, data, palette = payload
        module = sys.modules["PIL.Image"]
        pixels = module.core.new(mode, size)
        if mode == "1":
            pixels.putdata(data)
        else:
            module.Image()._new(pixels).frombytes(data)
        if palette:
            pixels.putpalette(*palette)
        return pixels


class Drawing(Layout):
    provided = ("draw",)

    def payload(self, item: Any) -> tuple[Any, ...]:
        return item.im, (item.mode, item.im.mode) == ("RGBA", "RGB")

    def make(self, *payload: Any) -> Any:
        item: Any = object.__new__(self.cls)
        item.draw = sys.modules["PIL.Image"].core.draw(*payload)
        return item


# By the name of a class that is written in C.
NATIVE: dict[str, type[Layout]] = {
    "collections.OrderedDict": Layout,
    "collections.defaultdict": DefaultDict,
    "weakref.ReferenceType": WeakReference,
    "pandas._libs.arrays.NDArrayBacked": BackedByArray,
    "pandas._libs.indexing.NDFrameIndexerBase": Indexer,
    "pandas._libs.internals.Block": Block,
    "pandas._libs.internals.BlockManager": BlockManager,
    "pandas._libs.internals.BlockPlacement": BlockPlacement,
    "pandas._libs.internals.BlockValuesRefs": BlockValuesRefs,
    "pandas._libs.interval.IntervalMixin": Layout,
    "builtins.ImagingCore": Pixels,
}
# By the name of a class that is written in Python, and keeps a native object.
WRAPPERS: dict[str, type[Layout]] = {
    "pandas.core.indexes.base.Index": Index,
    "matplotlib.backends.backend_agg.RendererAgg": AggRenderer,
    "PIL.Image.Image": Image,
    "PIL.ImageDraw.ImageDraw": Drawing,
}

_found: dict[type, Layout | None] = {}


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def find(cls: type) -> Layout | None:
    """Gives `None` for a class that is no package's, or whose own pickle is the one to go by."""
    if cls not in _found:
        _found[cls] = _choose(cls)
    return _found[cls]


def _choose(cls: type) -> Layout | None:
    packages = {movable.package_of(it.__module__) for it in cls.__mro__}
    is_packaged = not packages.isdisjoint(movable.PACKAGES) or _name(cls) == "builtins.ImagingCore"
    if not (is_packaged or issubclass(cls, WEAK)) or issubclass(cls, (enum.Enum, type)):
        return None
    base: Any = cls
    while "__static_attributes__" in vars(base) or base is Generic:
        base = base.__base__
    if base in (object, *shapes.PAYLOADS, *shapes.ITEMS):
        layout = Layout
    elif (native := NATIVE.get(_name(base))) is not None:
        layout = native
    else:
        return None
    wrappers = (WRAPPERS[name] for name in map(_name, cls.__mro__) if name in WRAPPERS)
    return next(wrappers, layout)(cls, base)


def of(cls: type) -> Layout:
    layout = find(cls)
    if layout is None:
        raise TypeError(f"{_name(cls)} is not as it is in wasm")
    return layout


def make(cls: type, *payload: Any) -> Any:
    return of(cls).make(*payload)


def make_pixels(*payload: Any) -> Any:
    """As `make`, for the one class that no module names."""
    return make(type(sys.modules["PIL.Image"].core.new("L", (0, 0))), *payload)


def fill(item: Any, state: Any) -> None:
    items, namespace, fields = state
    layout = of(type(item))
    if layout.provided:
        namespace_of(item).update(namespace)
    elif namespace is not None:
        object.__setattr__(item, "__dict__", namespace)
    for name, value in fields.items():
        layout.descriptors[name].__set__(item, value)
    if items is not None:
        layout.set_items(item, items)


def reduce_time_zone(item: Any) -> tuple[Any, ...] | None:
    """Times subtract by the clock only if they share one zone, so dateutil's must stay its own."""
    if type(item).__module__ != "dateutil.tz.tz":
        return None
    gettz = sys.modules["dateutil.tz.tz"].gettz
    names = [name for name, zone in gettz._GettzFunc__instances.items() if zone is item]
    return (gettz, (names[0],)) if names else None
