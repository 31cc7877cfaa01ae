"""What a session has changed inside the standard library.

Its variables can be copied to the VM, but a patched module or a configured logger would be left
behind without a word. So the library's containers are noted as each module is loaded, and compared
when the session climbs.
"""

import _signal
import abc
import atexit
import contextvars
import operator
import sys
from collections import deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

LIBRARY = ("/usr/lib/", "built-in", "frozen")
# The flag of a class written in Python whose instances have a `__dict__`.
MANAGED_DICT = 1 << 4
# Caches, and what packing.py takes along by name.
UNWATCHED = set(
    """_strptime._TimeRE_cache _strptime._regex_cache _strptime._cache_lock builtins._ builtins.exit
    builtins.quit encodings._cache linecache.cache linecache._interactive_cache os.environ os.environb
    posix.environ random._inst re._cache re._cache2 sys.argv sys.path sys.modules sys.meta_path
    sys.path_importer_cache tempfile.tempdir tempfile._name_sequence warnings.filters
    _warnings.filters logging._startTime _frozen_importlib._module_locks _frozen_importlib._blocking_on
    _frozen_importlib._load_unlocked _frozen_importlib_external._NamespacePath._epoch
    base64._b32tab2 base64._b32rev base64._a85chars base64._a85chars2 base64._b85chars
    base64._b85chars2 base64._b85dec hashlib.__builtin_constructor_cache zipimport._zip_directory_cache
    asyncio.events._event_loop_policy urllib.parse._hextobyte typing._overload_registry
    platform._sys_version_cache sysconfig._CONFIG_VARS sysconfig._CONFIG_VARS_INITIALIZED""".split()
)
UNWATCHED_NAMES = {
    "__annotations__",
    "__builtins__",
    "__loader__",
    "__slotnames__",
    "__spec__",
    "__warningregistry__",
    "_value2member_map_",
}

_noted: list[tuple[str, Any, Any]] = []
_seen: set[int] = set()
_counts = [0, 0]
_settings: list[object] = []


def is_library(module: object) -> bool:
    origin = getattr(getattr(module, "__spec__", None), "origin", None)
    return isinstance(origin, str) and origin.startswith(LIBRARY)


def note_all() -> None:
    for path in UNWATCHED:
        module, _, name = path.rpartition(".")
        _seen.add(id(getattr(sys.modules.get(module), name, None)))
    _note(list(sys.modules))
    _counts[:] = _registrations()
    _settings[:] = _native_settings().values()


def note_later_imports() -> None:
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
    """The dotted names of what is not as it was."""
    found = []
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
    changed = []
    for name in {*members, *before} - UNWATCHED_NAMES:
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
        "sys.settrace": (sys.gettrace(), sys.getprofile()),
        "sys.stdout": (out.closed, out.encoding, out.errors, out.write_through),
        "contextvars": [key for key in contextvars.copy_context() if key.name != "current_context"],
    }


def _note(names: Iterable[str]) -> None:
    modules = {name: sys.modules.get(name) for name in names if not name.startswith("rung_")}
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
            watched = (name for name in members if name not in UNWATCHED_NAMES)
            pending += ((f"{path}.{name}", members[name]) for name in watched)
        else:
            _seen.remove(id(item))


def _is_plain_instance(item: object) -> bool:
    return bool(type(item).__flags__ & MANAGED_DICT) and hasattr(item, "__dict__")
