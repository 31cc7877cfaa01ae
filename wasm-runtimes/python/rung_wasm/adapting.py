"""Adapts modules of the installed packages to this tier, as each of them is loaded.

A hook runs at a real import, whether that is a job's or the one that fills a stack's snapshot, so
it must not depend on the job. probes.py has those of pure packages. A native package has its own
in wasm-runtimes/packages/NAME/rung_NAME.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from importlib import machinery
from typing import Any

from rung_wasm.packages import FOLDERS

Load = Callable[[], None]
# Is given a module that has not run yet, and the function that runs it.
Around = Callable[[Any, Load], None]
# Is given a module that has just run.
After = Callable[[Any], None]

_hooks: dict[str, list[Around]] = {}


def around(*modules: str) -> Callable[[Around], Around]:
    """Decorates a function that takes over the running of each of `modules`."""

    def register(hook: Around) -> Around:
        for name in modules:
            _hooks.setdefault(name, []).append(hook)
        return hook

    return register


def after(*modules: str) -> Callable[[After], After]:
    """Decorates a function that is given each of `modules` before its importer is."""

    def register(hook: After) -> After:
        @around(*modules)
        def load_first(module: Any, load: Load) -> None:
            load()
            hook(module)

        return hook

    return register


@contextlib.contextmanager
def replaced(module: str, name: str, value: object) -> Iterator[None]:
    """A `with` block in which a member of `module`, which it imports, has another value."""
    __import__(module)
    members = vars(sys.modules[module])
    real = members[name]
    members[name] = value
    try:
        yield
    finally:
        members[name] = real


class Finder:
    """Puts a `Loader` before the loader of each module that has hooks."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> object:
        spec: Any = machinery.PathFinder.find_spec(name, path) if name in _hooks else None
        if spec is None or spec.origin is None or not spec.origin.startswith(FOLDERS):
            return None
        spec.loader = Loader(spec.loader)
        return spec


class Loader:
    """Stands for a module's loader until the module runs."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._real
        load = functools.partial(self._real.exec_module, module)
        for hook in _hooks[module.__spec__.name]:
            load = functools.partial(hook, module, load)
        load()
