"""What import_hooks.py does to IPython and plotly. Each function is given the imported module."""

import _imp
import functools
import os
import time
from typing import Any

from rung_cell.runner import State

# The most times that a replay runs a statement for one of `%timeit`'s measurements.
REPLAYED_LOOPS = 10


def start_shell_at_first_need(interactiveshell: Any) -> None:
    """In a session, whoever asks IPython for its shell finds one, as in Jupyter."""
    cls = interactiveshell.InteractiveShell

    def starting_first(method: Any) -> Any:
        @functools.wraps(method)
        def call(asked: type, /, *args: object, **options: object) -> object:
            if State.notebook and not State.shell and asked is cls:
                State.notebook.find_shell()
            return method(asked, *args, **options)

        return classmethod(call)

    cls.initialized = starting_first(cls.initialized.__func__)
    cls.instance = starting_first(cls.instance.__func__)


def display_without_shell(display_functions: Any) -> None:
    """A script has no shell, where IPython's `display` would only print."""
    real = display_functions.display

    @functools.wraps(real)
    def display(*objects: object, **options: Any) -> object:
        from IPython.core.interactiveshell import InteractiveShell

        from rung_cell import outputs

        has_shell = InteractiveShell.initialized()
        if has_shell or not (outputs.are_wanted() or options.get("raw")):
            return real(*objects, **options)
        return outputs.display(*objects, raw=options.get("raw", False))

    display_functions.display = display


def shorten_replayed_timeit(execution: Any) -> None:
    """A replay gets the timings that wasm had, and is checked afterwards, so it needs few loops."""
    real = execution.Timer.timeit

    @functools.wraps(real)
    def timeit(self: object, number: int = 1_000_000) -> object:
        return real(self, min(number, REPLAYED_LOOPS) if State.is_replay else number)

    execution.Timer.timeit = timeit


def time_without_getrusage(timing: Any) -> None:
    """In wasm that call would climb, so IPython gets the clock that it uses without one."""
    if _imp.is_builtin("_rung") or State.is_replay:
        vars(timing).update(clock=_processor_time, clock2=lambda: (_processor_time(), 0.0))


def _processor_time() -> float:
    return time.process_time()


def choose_plotly_renderer(module: Any) -> None:
    """There is no browser to open, and no page that keeps plotly's script for later figures."""
    if not os.environ.get("PLOTLY_RENDERER"):
        module.renderers.default = "plotly_mimetype"
