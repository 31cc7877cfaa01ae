"""Loads a native module anew although the stack has loaded its file.

Such a module keeps its state in its shared object, and numpy's refuses to start twice. The dynamic
loader knows an object by its path and by its inode, so the second load differs in both.
"""

from __future__ import annotations

import _imp
import os
import sys

from rung_stack import graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

OPENBLAS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
# The functions that size a library's pool of threads, and the variables that it reads for that.
THREAD_LIMITS = {
    "scipy_openblas_set_num_threads64_": OPENBLAS,
    "scipy_openblas_set_num_threads": OPENBLAS,
    "omp_set_num_threads": ("OMP_NUM_THREADS",),
}

_machinery: Any = sys.modules["_frozen_importlib"]
_loader: Any = sys.modules["_frozen_importlib_external"].ExtensionFileLoader
_real_create_module = _loader.create_module

# The files of the native modules that have been dropped, with the stamps that they had.
_dropped: dict[str, object] = {}
# Each of those that has been loaded again, with its stamp then and the path that was used.
_paths: dict[tuple[str, object], str] = {}
_retired_registries: list[object] = []


def install() -> None:
    _create_module.__code__ = _create_module.__code__.replace(
        co_filename=_real_create_module.__code__.co_filename
    )
    _loader.create_module = _create_module


def forget(names: Iterable[str]) -> None:
    """Has the next import of each native module among `names` start from nothing."""
    files = [graph.files[name] for name in graph.files.keys() & names]
    native = {path: stamp for path, stamp in files if path.endswith(".so")}
    _dropped.update(native)
    if native:
        _retire_pybind11()


def _retire_pybind11() -> None:
    """pybind11 refuses a class that its registry has. Loaded modules keep the old one."""
    ctypes = graph.modules["ctypes"]
    interpreter = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyInterpreterState_Get", ctypes.pythonapi))
    get_state = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        ("PyInterpreterState_GetDict", ctypes.pythonapi)
    )
    state = ctypes.cast(get_state(interpreter()), ctypes.py_object).value
    for key in [key for key in state if str(key).startswith("__pybind11_")]:
        _retired_registries.append(state.pop(key))


def _create_module(self: object, spec: Any) -> object:
    if spec.name in graph.hidden and spec.origin not in _dropped:
        # The job has gone round `import`.
        forget([spec.name])
    if spec.origin not in _dropped:
        return _real_create_module(self, spec)
    stamp = graph.stamp(spec.origin)
    copy = None
    path = _paths.get((spec.origin, stamp))
    if path is None and spec.name == "pyarrow.lib":
        _load_arrows_bridge_anew()
    if path is None and stamp == _dropped[spec.origin]:
        # The libraries that it links to are loaded, so the copy need not be beside them.
        path = copy = _copy(spec.origin)
    elif path is None:
        folder, name = os.path.split(spec.origin)
        path = f"{folder}/{'./' * (len(_paths) + 1)}{name}"
    _paths[spec.origin, stamp] = path
    try:
        stand_in = _machinery.ModuleSpec(spec.name, spec.loader, origin=path)
        module = _machinery._call_with_frames_removed(_imp.create_dynamic, stand_in)
        _limit_threads(path)
    finally:
        if copy is not None:
            os.unlink(copy)
    module.__file__ = spec.origin
    return module


def _limit_threads(path: str) -> None:
    """Tells the libraries that the object at `path` links to what they would read as they load."""
    for function, variables in THREAD_LIMITS.items():
        values = [os.environ.get(name, "").strip() for name in variables]
        if count := next((int(it) for it in values if it.isdecimal() and int(it) > 0), 0):
            library = graph.modules["ctypes"].CDLL(path, os.RTLD_NOLOAD)
            if limit := getattr(library, function, None):
                is_capped = "openblas" in function
                limit(min(count, len(os.sched_getaffinity(0))) if is_capped else count)


def _load_arrows_bridge_anew() -> None:
    """libarrow_python keeps the first numpy that it meets. A global copy takes its place."""
    with open("/proc/self/maps") as maps:
        paths = {line.split()[5] for line in maps if "/pyarrow/libarrow_python.so" in line}
    # Another release of pyarrow has another name for it.
    for path in filter(os.path.exists, paths):
        copy = _copy(path)
        try:
            graph.modules["ctypes"].CDLL(copy, os.RTLD_GLOBAL)
        finally:
            os.unlink(copy)


def _copy(path: str) -> str:
    """Returns the path of a new copy: on the disk if that has room, and else in memory."""
    name = f".rung-{os.getrandom(8).hex()}-{os.path.basename(path)}"
    try:
        return _copy_to(path, f"/tmp/{name}")
    except OSError:
        return _copy_to(path, f"/dev/shm/{name}")


def _copy_to(path: str, copy: str) -> str:
    with open(path, "rb", buffering=0) as source, open(copy, "xb") as target:
        try:
            while piece := source.read(1 << 20):
                target.write(piece)
            target.flush()
        except OSError:
            os.unlink(copy)
            raise
    return copy
