"""What a session has changed inside the movable packages; see rung_cell/movable.py.

As baseline.py does for the standard library, this notes their containers as they are loaded. But
here a change needs no replay: Linux imports the packages, and is given the new contents.
"""

import logging
import operator
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from rung_cell import movable, package_settings
from rung_cell.package_settings import Step, container_base
from rung_cell.shapes import ATOMS, IMMUTABLE
from rung_wasm import marks

# The flag of a class written in Python whose instances have a `__dict__`.
MANAGED_DICT = 1 << 4
# What is only ever filled in on demand. So is anything private with "cache" in its name. A snapshot
# may have these filled in where Linux has not, so nothing must be looked for in them.
UNWATCHED_NAMES = set(
    """__annotations__ __builtins__ __loader__ __slotnames__ __spec__ __warningregistry__
    _value2member_map_ ftpcache path_importer_cache

    _KNOWN_TYPES _float_ma _max_vals _min_vals

    _GettzFunc__instances _TzOffsetFactory__instances _TzSingleton__instance
    _TzStrFactory__instances _all_timezones_lower_to_standard all_timezones all_timezones_set
    common_timezones common_timezones_set country_names country_timezones

    _offset_map dst_cache

    packrat_cache packrat_cache_stats

    _backend_mod _parser _unit_circle _unit_circle_righthalf _unit_rectangle _unit_regular_polygons
    _unit_regular_stars""".split()
)
# The registries that only imports add to, and that only introspection reads.
UNWATCHED_NAMES.update(["ARRAY_FUNCTIONS", "DECORATORS", "interpd"])
# Values that hold nothing to watch, and are the most common.
LEAVES = ATOMS | {FunctionType, ModuleType, tuple, property, classmethod, staticmethod}


class Noted(NamedTuple):
    """An object's attributes, or else its items, as they were when it had been loaded."""

    owner: Any
    is_attributes: bool
    before: Any


class Place(NamedTuple):
    """Where a package has held an object since it was loaded."""

    owner: Any
    key: Any
    is_attribute: bool


_noted: dict[str, list[Noted]] = {}


def is_watched(name: object) -> bool:
    """Whether this name is other than one that the library fills in on demand."""
    is_private_cache = isinstance(name, str) and name.startswith("_") and "cache" in name
    return name not in UNWATCHED_NAMES and not is_private_cache


def counts_as_change(name: object) -> bool:
    """Whether it matters when this name is added, rebound or deleted. A job may set any name."""
    return is_watched(name) or name in marks.assigned_attributes()


def has_watched_contents(name: object) -> bool:
    """linecache, matplotlib and Jinja each fill a `cache`, but a job may add one of its own."""
    return name != "cache" and is_watched(name)


def forget() -> None:
    _noted.clear()


def note(modules: dict[str, ModuleType], seen: set[int]) -> None:
    """Notes all that `modules` lead to, but for the objects whose ids are in `seen`."""
    # package_settings.py takes these along.
    for module, name in package_settings.RC_PARAMS:
        if module in modules:
            seen.add(id(vars(modules[module]).get(name)))
    by_package: dict[str, deque[Any]] = {}
    for name in sorted(modules, key=lambda name: name.count(".")):
        by_package.setdefault(movable.package_of(name), deque()).append(modules[name])
    for package in movable.PACKAGES:
        pending = by_package.get(package, deque())
        while pending:
            item = pending.popleft()
            if id(item) in seen:
                continue
            seen.add(id(item))
            for noted in _parts(item):
                _noted.setdefault(package, []).append(noted)
                pending += [
                    value
                    for key, value in _members(noted)
                    if type(value) not in LEAVES and _is_key(key) and _may_change(value)
                ]


def _parts(item: Any) -> Iterator[Noted]:
    if isinstance(item, (type, ModuleType)) or _has_attributes(item):
        yield Noted(item, True, dict(_attributes(item)))
    if container_base(item):
        yield Noted(item, False, _contents(item))


def _has_attributes(item: object) -> bool:
    """Whether it is an instance with a `__dict__`, of a class that is written in Python."""
    kind = type(item)
    return bool(kind.__flags__ & MANAGED_DICT) and any(
        "__dict__" in vars(it) for it in kind.__mro__
    )


def _attributes(owner: Any) -> Any:
    return vars(owner) if isinstance(owner, type) else object.__getattribute__(owner, "__dict__")


def _contents(container: Any) -> Any:
    base = container_base(container)
    if issubclass(base, dict):
        return dict(base.items(container))
    return list(base.__iter__(container))


def _members(noted: Noted) -> Any:
    if type(noted.before) is dict:
        return noted.before.items()
    return () if isinstance(noted.owner, set) else enumerate(noted.before)


def _is_key(key: object) -> bool:
    """Whether what is under this key is watched. Linux must be able to find it by the key."""
    return (type(key) in ATOMS or issubclass(type(key), type)) and has_watched_contents(key)


def _may_change(item: Any) -> bool:
    kind = type(item)
    if issubclass(kind, type):
        return not item.__flags__ & IMMUTABLE
    # package_settings.py takes a logger's settings along.
    if kind.__name__ == "Logger" or issubclass(kind, ModuleType):
        return False
    if not is_same_in_linux(item):
        return False
    return _has_attributes(item) or container_base(item) is not None


def is_same_in_linux(value: object) -> bool:
    """Whether Linux's package has this object where wasm's has it, so that it can go by that place.

    Where numpy keeps the `finfo` of a long double, wasm has that of a double.
    """
    return type(value) not in ATOMS and type(value).__name__ != "finfo"


def places(packages: list[str]) -> dict[int, Place]:
    """By the id of each object that `packages` held when they were loaded."""
    found: dict[int, Place] = {}
    for package in packages:
        for noted in _noted.get(package, ()):
            for key, value in _members(noted):
                if id(value) not in found and _is_key(key) and is_same_in_linux(value):
                    found[id(value)] = Place(noted.owner, key, noted.is_attributes)
    return found


def changes(packages: list[str]) -> Iterator[tuple[str, Step]]:
    """The steps that change Linux's `packages` likewise, each with the name of its package."""
    for package in packages:
        for owner, is_attributes, before in _noted.get(package, ()):
            now = _attributes(owner) if is_attributes else _contents(owner)
            if _are_same(now, before):
                continue
            if not is_attributes:
                yield package, (package_settings.set_contents, owner, now)
                continue
            changed = {
                name: value
                for name, value in now.items()
                if counts_as_change(name) and _is_change(name, value, before)
            }
            gone = (name for name in before if counts_as_change(name) and name not in now)
            deleted = [name for name in gone if not _is_submodule(name, before[name])]
            if changed or deleted:
                yield package, (package_settings.set_attributes, owner, changed, deleted)


def _are_same(now: Any, before: Any) -> bool:
    if len(now) != len(before) or not all(map(operator.is_, now, before)):
        return False
    return type(before) is list or all(map(operator.is_, now.values(), before.values()))


def _is_change(name: str, value: object, before: dict[str, object]) -> bool:
    if name in before:
        return value is not before[name]
    return not _is_submodule(name, value)


def _is_submodule(name: str, value: object) -> bool:
    """A package has such a member once that has been imported, in either tier."""
    return type(value) is ModuleType and value.__name__.endswith(f".{name}")


def configured_loggers() -> list[str]:
    """The packages' loggers that have more than settings, which only a replay can bring."""
    return [
        name
        for name, logger in package_settings.loggers().items()
        if logger.filters or any(type(it) is not logging.NullHandler for it in logger.handlers)
    ]
