"""What a session has set on the library's functions, which a transfer finds by name in Linux."""

from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType

from rung_wasm import marks

LABELS = ("__doc__", "__module__", "__name__", "__qualname__")

# Each function's attributes, as they were when it had been loaded.
_noted: dict[FunctionType, tuple[tuple[object, ...], dict[str, object] | None]] = {}


def forget() -> None:
    _noted.clear()


def note(modules: Iterable[ModuleType]) -> None:
    for module in modules:
        for function in _functions(module):
            if function not in _noted:
                _noted[function] = _labels(function), dict(vars(function)) or None


def _functions(module: ModuleType) -> Iterator[FunctionType]:
    """A module's functions, and the methods of its classes."""
    for value in list(vars(module).values()):
        is_class = issubclass(type(value), type)
        for member in list(vars(value).values()) if is_class else [value]:
            if type(member) in (classmethod, staticmethod):
                member = member.__func__
            if type(member) is FunctionType:
                yield member


def _labels(function: FunctionType) -> tuple[object, ...]:
    return tuple([getattr(function, name) for name in LABELS])


def changes() -> list[str]:
    """The dotted names of the changed attributes. What the library itself sets does not count."""
    assigned = marks.assigned_attributes()
    found: list[str] = []
    for function, (labels, members) in _noted.items() if assigned else ():
        before = dict(zip(LABELS, labels, strict=True)) | (members or {})
        now = dict(zip(LABELS, _labels(function), strict=True)) | vars(function)
        for name in assigned.intersection([*before, *now]):
            if now.get(name, found) is not before.get(name, found):
                found.append(f"{before['__module__']}.{before['__qualname__']}.{name}")
    return sorted(found)
