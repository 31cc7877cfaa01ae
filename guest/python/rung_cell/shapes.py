"""What can be seen of an object, in the same terms in wasm and on Linux.

After a replay, mend.py compares each object that it made with the shape of the one in wasm. A shape
is a kind, a label that tells objects of another sort apart, and parts, which are objects too.
"""

import _blake2
import copyreg
import gc
import io
import marshal
import pickle
import re
import sys
import types
import weakref
from typing import Any

from rung_cell import sets

ATOMS = {type(None), bool, int, float, str, bytes}
# Py_TPFLAGS_IMMUTABLETYPE: a type written in C.
IMMUTABLE = 1 << 8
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
# What each tier has in its own way.
UNCOMPARED = (types.CodeType, types.FrameType, types.TracebackType)
UNCOMPARED_BASES = ("AbstractEventLoop",)
# The pickled bytes past which a value is not digested. One that shares its parts may have no end.
MAX_DIGESTED = 4 << 30


def is_layout(cls: type, name: str) -> bool:
    """Whether a member was made with the class: a slot, `__dict__` or `__weakref__`."""
    member = vars(cls)[name]
    kinds = (types.MemberDescriptorType, types.GetSetDescriptorType)
    return isinstance(member, kinds) and member.__objclass__ is cls


def class_members(cls: type) -> dict[str, Any]:
    names = (name for name in vars(cls) if name != "_abc_impl")
    return {name: vars(cls)[name] for name in names if not is_layout(cls, name)}


def native_base(cls: type) -> Any:
    """The type written in C that lays its instances out."""
    base: Any = cls
    while not base.__flags__ & IMMUTABLE:
        if base.__module__ in sys.builtin_module_names and "__static_attributes__" not in vars(
            base
        ):
            break
        base = base.__base__
    return base


def slots(instance: Any) -> list[tuple[type, str, Any]]:
    """Each slot that has a value, with the class that declares it."""
    found = []
    for cls in type(instance).__mro__:
        for name, slot in vars(cls).items():
            if type(slot) is types.MemberDescriptorType and slot.__objclass__ is cls:
                try:
                    value = slot.__get__(instance)
                except AttributeError:
                    continue
                if value is not None or not cls.__flags__ & IMMUTABLE:
                    found.append((cls, name, value))
    return found


def namespace(instance: Any, base: Any) -> dict[str, Any] | None:
    has_dict = any("__dict__" in vars(cls) for cls in type(instance).__mro__)
    return base.__getattribute__(instance, "__dict__") if has_dict else None


def reduce(item: Any) -> Any:
    """As `__reduce_ex__`, and for a few common objects that have none."""
    kind = type(item)
    if kind is re.Match:
        return _reduce_match(item)
    if kind.__module__ == "sqlite3" and kind.__name__ == "Row":
        from rung_cell import databases

        return databases.reduce_row(item)
    special = copyreg.dispatch_table.get(kind)
    return special(item) if special else item.__reduce_ex__(4)


def _reduce_match(match: Any) -> tuple[Any, ...]:
    for start in match.pos, match.start():
        for method in "match", "fullmatch", "search":
            arguments = match.re, method, match.string, start, match.endpos
            again = match_again(*arguments)
            if again and again.regs == match.regs:
                return match_again, arguments
    raise TypeError("the match cannot be found again")


def match_again(pattern: Any, method: str, *arguments: object) -> Any:
    return getattr(pattern, method)(*arguments)


def label(item: Any) -> tuple[object, ...]:
    kind = type(item)
    if kind is types.FunctionType:
        code = item.__code__
        return "function", code.co_qualname, code.co_filename, code.co_firstlineno
    if issubclass(kind, type):
        return "class", item.__module__, item.__qualname__
    if kind.__flags__ & IMMUTABLE and hasattr(kind, "hexdigest"):
        # Each tier has its own types for these.
        return ("digest",)
    return "object", kind.__module__, kind.__qualname__


def kind_of(item: Any, is_own: bool) -> str:
    """How to look at an object that the library has no name for. `is_own` is of its class."""
    kind = type(item)
    if kind in (set, frozenset):
        return "set"
    if kind in (types.FunctionType, types.CellType):
        return kind.__name__
    if issubclass(kind, type):
        return "class"
    if kind in UNCOMPARED or any(it.__name__ in UNCOMPARED_BASES for it in kind.__mro__):
        return "uncompared"
    base = native_base(kind)
    names = ("__reduce_ex__", "__reduce__")
    is_usual = all(getattr(kind, name) is getattr(object, name) for name in names)
    if kind is not base and (base is object or base in PAYLOADS or base in ITEMS):
        if is_own or is_usual:
            return "instance" if is_own else "library instance"
    return "reduced"


def parts(kind: str, item: Any) -> Any:
    """For a `reduced` object that cannot be pickled it raises, and that is `opaque`."""
    match kind:
        case "set":
            return sets.describe(item)
        case "function":
            names = ("__defaults__", "__kwdefaults__", "__dict__")
            members = {name: getattr(item, name) for name in names}
            return marshal.dumps(item.__code__), item.__module__, item.__closure__, members
        case "cell":
            return gc.get_referents(item)
        case "class":
            return class_members(item)
        case "instance" | "library instance":
            base = native_base(type(item))
            payload = [PAYLOADS[base](item)] if base in PAYLOADS else []
            items = base(ITEMS[base](item)) if base in ITEMS else None
            values = {name: value for _, name, value in slots(item)}
            return type(item), payload, items, namespace(item, base), values
        case "reduced":
            reduced = reduce(item)
            if isinstance(reduced, str):
                raise TypeError("it is pickled by a name")
            function, arguments, state, elements, pairs = (*reduced, None, None, None)[:5]
            return [function, arguments, state, list(elements or ()), list(pairs or ())]
        case "opaque":
            return _opaque_parts(item)
    return None


def _opaque_parts(item: Any) -> list[Any]:
    kind = type(item)
    if label(item) == ("digest",):
        return [item.hexdigest(*[32] * (item.digest_size == 0))]
    if (kind.__module__, kind.__name__) == ("zlib", "Compress"):
        try:
            return [item.copy().flush()]
        except ValueError:
            return []
    if kind.__name__ == "ScandirIterator":
        # Nothing can take over a listing that is under way.
        return [next(item, None) and id(item)]
    if kind.__name__ == "DirEntry":
        return [item.path]
    if (kind.__module__, kind.__name__) == ("_contextvars", "Context"):
        # Its order follows from addresses, and in wasm `decimal` has a variable from the start.
        variables = sorted(item, key=lambda variable: variable.name)
        return [item[variable] for variable in variables if variable.name != "decimal_context"]
    if any(it.__module__ == "lxml.etree" for it in kind.__mro__):
        return _parts_in_lxml(item)
    if not kind.__flags__ & IMMUTABLE:
        # Asking for it puts its members in a dictionary, in both tiers.
        getattr(item, "__dict__", None)
    found = [it for it in gc.get_referents(item) if type(it) not in UNCOMPARED and it is not kind]
    if issubclass(kind, io.IOBase):
        # What it has read ahead depends on the tier.
        return [it for it in found if isinstance(it, io.IOBase)]
    if kind is weakref.ref:
        found.append(item())
    if kind is types.GeneratorType:
        found.append(item.gi_frame and item.gi_frame.f_lasti)
    return found


def _parts_in_lxml(item: Any) -> list[Any]:
    """libxml2 holds the tree. An element shows its text, and leads to the rest by its parent."""
    etree = sys.modules["lxml.etree"]
    if isinstance(item, etree._ElementTree):
        return [item.getroot()]
    if isinstance(item, etree._Element):
        return [digest(etree.tostring(item)), item.getparent()]
    return []


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, item: object) -> Any:
        raise TypeError("not a built-in value")


class _Digest:
    def __init__(self) -> None:
        self.hash, self.size = _blake2.blake2b(digest_size=16), 0

    def write(self, data: Any) -> None:
        self.size += len(data)
        if self.size > MAX_DIGESTED:
            raise ValueError("too large")
        self.hash.update(data)


def digest(value: object) -> bytes | None:
    """Stands for a value that holds only built-in ones, so that it need not be sent."""
    result = _Digest()
    pickler = _PlainPickler(result, protocol=5)
    pickler.fast = True
    try:
        pickler.dump(value)
    except Exception:
        return None
    return result.hash.digest()


def is_variable(name: object) -> bool:
    return isinstance(name, str) and not (name.startswith("__") and name.endswith("__"))
