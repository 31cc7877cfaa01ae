"""What a session has changed inside the standard library.

Its variables can be copied to the VM, but a patched module or a configured logger would be left
behind without a word. So the library's containers are noted as each module is loaded, and compared
when the session climbs.
"""

import _signal
import _tracemalloc
import abc
import atexit
import contextvars
import faulthandler
import gc
import logging
import operator
import sys
from collections import ChainMap, deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from rung_cell import frames, movable, package_settings, runner
from rung_wasm import function_baseline, installed, marks, package_baseline
from rung_wasm.package_baseline import MANAGED_DICT, counts_as_change, has_watched_contents

LIBRARY = ("/usr/lib/", "/usr/local/lib/", "built-in", "frozen")
# What packing.py takes along by name, and what is only ever filled in on demand; see `is_watched`.
UNWATCHED = set(
    """builtins._ builtins.exit builtins.quit os.environ os.environb posix.environ random._inst
    sys.argv sys.meta_path sys.modules sys.path warnings.filters _warnings.filters
    _frozen_importlib._blocking_on _frozen_importlib._load_unlocked _frozen_importlib._module_locks
    _frozen_importlib_external.SourceFileLoader.get_code
    _frozen_importlib_external._NamespacePath._epoch asyncio.events._event_loop_policy
    base64._a85chars base64._a85chars2 base64._b32rev base64._b32tab2 base64._b85chars
    base64._b85chars2 base64._b85dec logging._startTime sysconfig._CONFIG_VARS
    sysconfig._CONFIG_VARS_INITIALIZED tempfile._name_sequence tempfile.tempdir
    typing.AsyncContextManager typing.ContextManager typing.Match typing.Pattern
    typing._overload_registry urllib.parse._hextobyte""".split()
).union(marks.PATHS)

# Preloaded modules that come into `sys.modules` only when they are imported.
set_aside: dict[str, ModuleType] = {}

_noted: list[tuple[str, Any, Any]] = []
_seen: set[int] = set()
_counts = [0, 0]
_settings: list[object] = []


def is_library(module: object) -> bool:
    spec = getattr(module, "__spec__", None)
    origin = getattr(spec, "origin", None)
    if origin is None:
        # A namespace package has only folders. Listing them would need its parent to be imported.
        folders = getattr(spec, "submodule_search_locations", None)
        origin = next(iter(getattr(folders, "_path", ())), None)
    return isinstance(origin, str) and origin.startswith(LIBRARY)


def note_all() -> None:
    _noted.clear()
    _seen.clear()
    package_baseline.forget()
    function_baseline.forget()
    for path in UNWATCHED:
        module, _, name = path.rpartition(".")
        _seen.add(id(getattr(sys.modules.get(module), name, None)))
    _note([*sys.modules, *set_aside])
    _counts[:] = _registrations()
    _settings[:] = _native_settings().values()


def note_later_imports() -> None:
    """At the start of a session. From now on `marks` takes its notes too."""
    marks.watch_calls()
    _mark_own_modules()
    runner.State.note_code = marks.note_code
    machinery: Any = sys.modules["_frozen_importlib"]
    load = machinery._load_unlocked
    loading: list[str] = []

    def _load_unlocked(spec: Any) -> object:
        is_of_the_library = str(spec.origin).startswith(LIBRARY)
        is_outermost = is_of_the_library and not loading
        if is_of_the_library:
            loading.append(spec.name)
        try:
            if not is_outermost:
                return load(spec)
            with importing(None if movable.package_of(spec.name) in movable.ALL else ()):
                return load(spec)
        except BaseException as error:
            frames.drop_own_frame(error)
            raise
        finally:
            if is_outermost:
                _note(loading)
                loading.clear()

    machinery._load_unlocked = frames.as_machinery(_load_unlocked)


def _mark_own_modules() -> None:
    """Shows `marks` each module that the job loads, whose top-level code is gone afterwards."""
    loader: Any = sys.modules["_frozen_importlib_external"].SourceFileLoader
    real = loader.get_code

    def get_code(self: Any, fullname: str) -> object:
        try:
            code = real(self, fullname)
        except BaseException as error:
            frames.drop_own_frame(error)
            raise
        if not code.co_filename.startswith(LIBRARY):
            marks.note_code(code)
        return code

    loader.get_code = frames.as_machinery(get_code)


class importing:
    """A `with` block that does to the standard library what the same import will do in Linux.

    It may register exit handlers and abstract classes, and change `containers`, or any if `None`.
    """

    depth = 0

    def __init__(self, containers: Iterable[object] | None) -> None:
        self.registrations = _registrations()
        indexes: Iterable[int] = range(len(_noted))
        if containers is not None:
            ids = set(map(id, containers))
            indexes = [index for index in indexes if id(_noted[index][1]) in ids] if ids else ()
        self.unchanged = [index for index in indexes if _are_same(*_noted[index][1:])]

    def __enter__(self) -> None:
        importing.depth += 1

    def __exit__(self, *error: object) -> None:
        importing.depth -= 1
        if not importing.depth:
            more = map(operator.sub, _registrations(), self.registrations)
            _counts[:] = map(operator.add, _counts, more)
        for index in self.unchanged:
            path, container, before = _noted[index]
            if not _are_same(container, before):
                _noted[index] = path, container, type(before)(container)
                added = _other_loggers(container) if _is_table_of_loggers(container) else container
                _note_standard(_members(path, added))


def _are_same(now: Any, before: Any) -> bool:
    if len(now) != len(before):
        return False
    if type(before) is dict:
        return all(map(operator.is_, now.values(), before.values()))
    return all(map(operator.is_, now, before))


def changes() -> list[str]:
    """The dotted names of what is not as it was, and what a transfer would leave behind.

    An installed package may keep state anywhere, unless it is a movable one.
    """
    found = [name for name in installed.loaded() if name not in movable.ALL or name in marks.words]
    if "lxml" in sys.modules:
        found += sorted(f"lxml.{name}" for name in marks.OF_LXML & marks.words)
    found += package_baseline.configured_loggers() + function_baseline.changes()
    for path, container, before in _noted:
        if _are_same(container, before):
            continue
        if type(before) is not dict:
            found.append(path)
        elif _is_table_of_loggers(container):
            found += _changed_members(path, _other_loggers(container), _other_loggers(before))
        else:
            found += _changed_members(path, container, before)
    counts = zip(("abc.register", "atexit"), _registrations(), _counts, strict=True)
    found += [name for name, now, before in counts if now != before]
    settings = zip(_native_settings().items(), _settings, strict=True)
    return found + [name for (name, now), before in settings if now != before]


def _is_table_of_loggers(container: object) -> bool:
    return container is logging.root.manager.loggerDict


def _other_loggers(loggers: dict[str, object]) -> dict[str, object]:
    """Leaves out those of the movable packages, whose settings are copied."""
    return {name: it for name, it in loggers.items() if movable.package_of(name) not in movable.ALL}


def _changed_members(path: str, members: Any, before: dict[Any, Any]) -> list[str]:
    changed: list[str] = []
    for name in filter(counts_as_change, {*members, *before}):
        value = members.get(name, changed)
        is_new_submodule = name not in before and isinstance(value, ModuleType)
        if value is not before.get(name, changed) and not is_new_submodule:
            changed.append(f"{path}.{name}" if isinstance(name, str) else path)
    return sorted({name for name in changed if name not in UNWATCHED})


def _registrations() -> list[int]:
    return [abc.get_cache_token(), atexit._ncallbacks()]  # type: ignore[list-item]


def _native_settings() -> dict[str, object]:
    out: Any = sys.__stdout__
    return {
        "signal": [_signal.getsignal(number) for number in range(1, _signal.NSIG)],
        "locale": sys.modules["_locale"].setlocale(sys.modules["_locale"].LC_ALL),
        "sys.settrace": (sys.gettrace(), sys.getprofile()),
        "sys.stdout": (out.closed, out.encoding, out.errors, out.write_through),
        "gc": (gc.get_threshold(), gc.get_debug()),
        "sys.setswitchinterval": sys.getswitchinterval(),
        "sys.set_asyncgen_hooks": sys.get_asyncgen_hooks(),
        "sys.set_coroutine_origin_tracking_depth": sys.get_coroutine_origin_tracking_depth(),
        "sys.monitoring": [sys.monitoring.get_tool(number) for number in range(6)],
        "tracemalloc": _tracemalloc.is_tracing(),
        "faulthandler": faulthandler.is_enabled(),
        "contextvars": list(filter(_is_left_behind, contextvars.copy_context())),
    }


def _is_left_behind(variable: contextvars.ContextVar[Any]) -> bool:
    return variable.name != "decimal_context" and not package_settings.is_numpys(variable)


def _note(names: Iterable[str]) -> None:
    loaded = ChainMap(sys.modules, set_aside)
    names = (name for name in names if not name.startswith("rung_"))
    modules: dict[str, Any] = {it: loaded[it] for it in names if is_library(loaded.get(it))}
    standard = (it for name, it in modules.items() if not _is_of_a_package(name))
    _note_standard((it.__spec__.name, vars(it)) for it in standard)
    package_baseline.note(modules, _seen)
    function_baseline.note(modules.values())


def _is_of_a_package(name: str) -> bool:
    package = movable.package_of(name)
    return package in installed.modules or package in movable.ALL


def _note_standard(items: Iterable[tuple[str, Any]]) -> None:
    """Notes all that the items lead to. Each comes after its dotted name."""
    pending = deque(items)
    while pending:
        path, item = pending.popleft()
        if id(item) in _seen or isinstance(item, (ModuleType, FunctionType)):
            continue
        _seen.add(id(item))
        if type(item) in (list, set, deque):
            _noted.append((path, item, list(item)))
            pending += _members(path, item)
        elif type(item) is dict or isinstance(item, type) or _is_plain_instance(item):
            members = item if type(item) is dict else vars(item)
            _noted.append((path, members, dict(members)))
            pending += _members(path, members)
        else:
            _seen.remove(id(item))


def _members(path: str, container: Any) -> list[tuple[str, Any]]:
    if type(container) in (list, set, deque):
        return [(path, member) for member in container]
    # Showing another kind of key could run a library's code.
    names = filter(has_watched_contents, container)
    return [(f"{path}.{it}" if type(it) is str else path, container[it]) for it in names]


def _is_plain_instance(item: object) -> bool:
    return bool(type(item).__flags__ & MANAGED_DICT) and hasattr(item, "__dict__")
