"""Keeps a native interpreter's collector, and its end, away from a template's modules.

Their memory is the snapshot's, so each page that is touched must be copied. Taking pandas and
matplotlib apart would be a fifth of the time of a job that draws a chart.
"""

from __future__ import annotations

import atexit
import gc
import io
import sys

from rung_cell import runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

FILE_LAYERS = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}


def spare(load: Callable[[], object]) -> None:
    """Spares the modules that `load` imports."""
    before = set(sys.modules)
    kept: dict[str, object] = {}
    files: list[object] = []
    # The first to be registered runs last.
    atexit.register(set_aside, kept, files)
    load()
    kept.update((name, module) for name, module in sys.modules.items() if name not in before)
    if not kept:
        atexit.unregister(set_aside)
        return
    # A frozen cycle is never freed.
    kept[""] = kept
    gc.collect()
    # The collector does not list what is frozen.
    files.extend(_files())
    gc.freeze()


def _files() -> list[object]:
    return [item for item in gc.get_objects() if type(item) in FILE_LAYERS]


def set_aside(kept: Iterable[str], files: list[object]) -> None:
    """Python empties only the modules that it finds in `sys.modules`."""
    # A file that only a spared module holds is never closed.
    runner.flush(_files() + files)
    # The runner is frozen too, and would hold the job's variables for ever.
    runner.State.namespace = None
    for name in kept:
        sys.modules.pop(name, None)
