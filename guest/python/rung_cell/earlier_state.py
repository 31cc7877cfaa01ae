"""Takes in what a session holds if a rung without IPython has paused it in wasm.

Its display objects are of that runner's classes, and its functions call `rung_cell.magics` for
their `!` and `%` lines. unpack.py gives this module that name.
"""

import time
from types import ModuleType
from typing import Any

from rung_cell.runner import State

_timers: list[float] = []


def display_module() -> ModuleType:
    """IPython's display classes, whose instances can be made from the `data` that was kept."""
    import IPython.display

    def set_state(self: Any, state: dict[str, object]) -> None:
        self.__init__(state["data"])

    module = ModuleType("rung_cell.ipython")
    vars(module).update(clear_output=IPython.display.clear_output)
    for name in "HTML Image JSON Latex Markdown Math SVG".split():
        real = getattr(IPython.display, name)
        members = {"__module__": real.__module__, "__setstate__": set_state}
        setattr(module, name, type(name, (real,), members))
    return module


def line(command: str, names: dict[str, Any], is_assigned: bool) -> object:
    shell = State.notebook.require_shell()
    source = shell.transform_cell(f"result = {command}" if is_assigned else command)
    return eval(source.removeprefix("result = "), shell.user_ns, names)


def start_timer() -> None:
    _timers.append(time.perf_counter())


def stop_timer() -> None:
    print(f"Wall time: {time.perf_counter() - _timers.pop():.3g} s")
