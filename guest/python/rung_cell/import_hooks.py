"""Adapts the libraries that draw and display, each right after it has been imported.

No hook depends on the job, so a snapshot may hold modules that have had theirs.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# For each module: one of the runner's, and its function to call.
HOOKS = {
    "matplotlib.backend_bases": ("plots", "install"),
    "matplotlib.font_manager": ("fonts", "install"),
    "plotly.io._renderers": ("adapters", "choose_plotly_renderer"),
    "IPython.core.interactiveshell": ("adapters", "start_shell_at_first_need"),
    "IPython.core.display_functions": ("adapters", "display_without_shell"),
    "IPython.core.magics.execution": ("adapters", "shorten_replayed_timeit"),
    "IPython.utils.timing": ("adapters", "time_without_getrusage"),
}

# The modules that the other finders are being asked for.
_sought: set[str] = set()


class Finder:
    """Has the other finders find a module, and puts a `Loader` before theirs.

    If they find no IPython, it offers the spare one.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (name not in HOOKS and name != "IPython") or name in _sought:
            return None
        _sought.add(name)
        try:
            spec: Any = sys.modules["_frozen_importlib"]._find_spec(name, path, target)
        finally:
            _sought.remove(name)
        if spec is None and name == "IPython":
            from rung_cell import spare_ipython

            return spare_ipython.offer()
        if spec is not None and name in HOOKS and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec.loader)
        return spec  # type: ignore[no-any-return]


class Loader:
    """Stands for a module's loader until the module runs."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        spec: Any = module.__spec__
        spec.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        own, function = HOOKS[spec.name]
        hook = getattr(__import__(f"rung_cell.{own}", fromlist=[function]), function)
        try:
            hook(module)
        except AttributeError:
            # Another release of the library has other insides, and works without the hook.
            return


def install() -> None:
    sys.meta_path.insert(0, Finder)
