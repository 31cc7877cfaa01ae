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
import operator
import sys
from collections import ChainMap, deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from rung_cell import runner
from rung_wasm import installed, marks

LIBRARY = ("/usr/lib/", "/usr/local/lib/", "built-in", "frozen")
# The flag of a class written in Python whose instances have a `__dict__`.
MANAGED_DICT = 1 << 4
# What packing.py takes along by name, and what is only ever filled in on demand. So is anything
# with "cache" in its name.
UNWATCHED = set(
    """builtins._ builtins.exit builtins.quit os.environ os.environb posix.environ random._inst
    sys.argv sys.meta_path sys.modules sys.path warnings.filters _warnings.filters
    _frozen_importlib._blocking_on _frozen_importlib._load_unlocked _frozen_importlib._module_locks
    _frozen_importlib_external._NamespacePath._epoch asyncio.events._event_loop_policy
    base64._a85chars base64._a85chars2 base64._b32rev base64._b32tab2 base64._b85chars
    base64._b85chars2 base64._b85dec logging._startTime sysconfig._CONFIG_VARS
    sysconfig._CONFIG_VARS_INITIALIZED tempfile._name_sequence tempfile.tempdir
    typing.AsyncContextManager typing.ContextManager typing.Match typing.Pattern
    typing._overload_registry urllib.parse._hextobyte""".split()
).union(marks.PATHS)
UNWATCHED_NAMES = {
    "__annotations__",
    "__builtins__",
    "__loader__",
    "__slotnames__",
    "__spec__",
    "__warningregistry__",
    "_value2member_map_",
}

# Preloaded modules that come into `sys.modules` only when they are imported.
set_aside: dict[str, ModuleType] = {}

_noted: list[tuple[str, Any, Any]] = []
_seen: set[int] = set()
_counts = [0, 0]
_settings: list[object] = []


def is_library(module: object) -> bool:
    origin = getattr(getattr(module, "__spec__", None), "origin", None)
    return isinstance(origin, str) and origin.startswith(LIBRARY)


def note_all() -> None:
    _noted.clear()
    _seen.clear()
    for path in UNWATCHED:
        module, _, name = path.rpartition(".")
        _seen.add(id(getattr(sys.modules.get(module), name, None)))
    _note([*sys.modules, *set_aside])
    _counts[:] = _registrations()
    _settings[:] = _native_settings().values()


def note_later_imports() -> None:
    """At the start of a session. From now on `marks` takes its notes too."""
    marks.watch_calls()
    runner.State.note_code = marks.note_code
    machinery: Any = sys.modules["_frozen_importlib"]
    load = machinery._load_unlocked
    loading: list[str] = []

    def _load_unlocked(spec: Any) -> object:
        if not str(spec.origin).startswith(LIBRARY):
            return load(spec)
        loading.append(spec.name)
        before = _registrations()
        try:
            return load(spec)
        finally:
            if loading[0] == spec.name:
                _counts[:] = map(operator.add, _counts, map(operator.sub, _registrations(), before))
                _note(loading)
                loading.clear()

    # Warnings and tracebacks then pass over it, as they do over the rest of the machinery.
    _load_unlocked.__code__ = _load_unlocked.__code__.replace(co_filename=load.__code__.co_filename)
    machinery._load_unlocked = _load_unlocked


def changes() -> list[str]:
    """The dotted names of what is not as it was. An installed package may keep state anywhere."""
    found = installed.loaded()
    for path, container, before in _noted:
        if isinstance(before, dict):
            found += _changed_members(path, container, before)
        elif len(container) != len(before) or not all(map(operator.is_, container, before)):
            found.append(path)
    counts = zip(("abc.register", "atexit"), _registrations(), _counts, strict=True)
    found += [name for name, now, before in counts if now != before]
    settings = zip(_native_settings().items(), _settings, strict=True)
    return found + [name for (name, now), before in settings if now != before]


def _changed_members(path: str, members: Any, before: dict[Any, Any]) -> list[str]:
    if len(members) == len(before) and all(map(operator.is_, members.values(), before.values())):
        return []
    changed: list[str] = []
    for name in filter(_is_watched, {*members, *before}):
        value = members.get(name, changed)
        is_new_submodule = name not in before and isinstance(value, ModuleType)
        if value is not before.get(name, changed) and not is_new_submodule:
            changed.append(f"{path}.{name}" if isinstance(name, str) else path)
    return sorted({name for name in changed if name not in UNWATCHED})


def _is_watched(name: object) -> bool:
    return name not in UNWATCHED_NAMES and not (isinstance(name, str) and "cache" in name)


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
        "contextvars": [key for key in contextvars.copy_context() if key.name != "decimal_context"],
    }


def _note(names: Iterable[str]) -> None:
    names = (name for name in names if name.partition(".")[0] not in installed.modules)
    loaded = ChainMap(sys.modules, set_aside)
    modules = {name: loaded.get(name) for name in names if not name.startswith("rung_")}
    pending: deque[tuple[str, Any]] = deque(
        (module.__spec__.name, vars(module))
        for module in modules.values()
        if module and module.__spec__ and is_library(module)
    )
    while pending:
        path, item = pending.popleft()
        if id(item) in _seen or isinstance(item, (ModuleType, FunctionType)):
            continue
        _seen.add(id(item))
        if type(item) in (list, set, deque):
            _noted.append((path, item, list(item)))
            pending += ((path, member) for member in item)
        elif type(item) is dict or isinstance(item, type) or _is_plain_instance(item):
            members = item if type(item) is dict else vars(item)
            _noted.append((path, members, dict(members)))
            for name in filter(_is_watched, members):
                # Showing another kind of key could run a library's code.
                pending.append((f"{path}.{name}" if type(name) is str else path, members[name]))
        else:
            _seen.remove(id(item))


def _is_plain_instance(item: object) -> bool:
    return bool(type(item).__flags__ & MANAGED_DICT) and hasattr(item, "__dict__")
