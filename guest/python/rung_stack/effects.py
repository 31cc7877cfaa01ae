"""What an import does to the rest of the interpreter: taking it back, and doing it again."""

from __future__ import annotations

import os
import sys

from rung_stack import graph, registries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


class Start:
    """The interpreter as it was before the stack."""

    variables: dict[str, str] = {}
    finders: list[Any] = []
    filters: list[Any] = []
    loggers: dict[str, object] = {}


# What the stack's modules have added, and is therefore not the job's doing.
own_variables: dict[str, str] = {}
own_finders: list[object] = []
own_filters: list[object] = []
_own_exit_handlers: list[object] = []
# The loggers of hidden modules, by name.
_loggers: dict[str, object] = {}


class Call:
    """A function and its arguments."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function = function
        self.arguments = arguments

    def __call__(self) -> None:
        self.function(*self.arguments)


def note_start() -> None:
    Start.variables = dict(os.environ)
    Start.finders = list(sys.meta_path)
    if logging := sys.modules.get("logging"):
        Start.loggers = dict(logging.root.manager.loggerDict)


def keep_filters(filters: list[Any]) -> None:
    Start.filters = list(filters)


def add_to(name: str, call: Call, unfinished: dict[str, graph.Import]) -> None:
    """Makes `call` an effect of the module `name`."""
    record = unfinished.get(name) or graph.records.setdefault(name, graph.Import())
    if not any(getattr(it, "arguments", None) == call.arguments for it in record.effects):
        record.effects.append(call)


def take_back() -> None:
    """Undoes the effects of all of the stack's imports."""
    for name in os.environ.keys() - Start.variables.keys():
        del os.environ[name]
    os.environ.update(Start.variables)
    sys.meta_path[:] = Start.finders
    registries.take_back()
    while _own_exit_handlers:
        graph.modules["atexit"].unregister(_own_exit_handlers.pop())

    warnings = graph.modules["warnings"]
    warnings.filters[:] = Start.filters
    warnings._filters_mutated()
    # The C half keeps the list that it last used, which may be a copy, until the next warning.
    warnings.warn_explicit("", PendingDeprecationWarning, "", 0)

    logging = graph.modules["logging"]
    manager = logging.root.manager
    for name in manager.loggerDict.keys() - Start.loggers.keys():
        logger = manager.loggerDict.pop(name)
        if hasattr(logger, "name"):
            _loggers[name] = logger
    manager.loggerClass = _make_logger


def apply(names: set[str]) -> None:
    """Does what the imports of `names` did."""
    for name in graph.in_order(graph.records.keys() & names):
        for effect in graph.records[name].effects:
            effect()
        for entry in graph.records[name].entries:
            entry.write(entry.value)


def forget(names: Iterable[str]) -> None:
    """Drops the loggers of modules that will be imported anew."""
    for name in graph.records.keys() & names:
        for effect in graph.records[name].effects:
            if isinstance(effect, Call) and effect.function is add_logger:
                _loggers.pop(str(effect.arguments[0]), None)


def set_variable(name: str, value: str) -> None:
    os.environ[name] = own_variables[name] = value


def unset_variable(name: str) -> None:
    os.environ.pop(name, None)
    own_variables.pop(name, None)


def add_finder(finder: Any, is_first: bool) -> None:
    own_finders.append(finder)
    sys.meta_path.insert(0 if is_first else len(sys.meta_path), finder)


def add_exit_handler(handler: Any, arguments: Any, options: Any) -> None:
    _own_exit_handlers.append(handler)
    graph.modules["atexit"].register(handler, *arguments, **options)


def add_filter(entry: tuple[object, ...], append: bool) -> None:
    own_filters.append(entry)
    graph.modules["warnings"]._add_filter(*entry, append=append)


def add_logger(name: str) -> None:
    graph.modules["logging"].getLogger(name)


def _make_logger(name: str) -> object:
    """Whoever first asks for a hidden module's logger gets the one that the module holds."""
    logger: Any = _loggers.pop(name, None)
    if logger is None:
        return graph.modules["logging"].getLoggerClass()(name)
    logger._cache.clear()
    return logger
