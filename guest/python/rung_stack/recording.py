"""Imports a module, and notes in `graph` what each import on the way read and did."""

from __future__ import annotations

import os
import sys

from rung_cell import frames
from rung_stack import effects, graph, hiding, registries
from rung_stack.graph import Import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

ABSENT = object()

_machinery: Any = sys.modules["_frozen_importlib"]


def record(name: str) -> None:
    """Imports `name` as a job's first import would, and hides all that came with it."""
    recorder = Recorder()
    try:
        recorder.start()
        # Otherwise the module's own code would seem to import its package.
        __import__(name.rpartition(".")[0] or name)
        __import__(name)
    finally:
        recorder.stop()
        hiding.hide()


class Recorder:
    """Stands between the imports and what they use, for as long as one library loads."""

    def __init__(self) -> None:
        # The imports under way, the innermost last. The first belongs to no module.
        self.open = [Import()]
        self.finished: dict[str, Import] = {}
        self.known = set(sys.modules)
        self.finders = list(sys.meta_path)
        self.replaced: list[tuple[object, str, object]] = []

    def start(self) -> None:
        self._watch_imports()
        self._watch_variables()
        self._watch_exit_handlers()
        self._watch_warnings()
        self._watch_logging()
        for name in registries.REGISTRIES.keys() & self.known:
            registries.watch(name, sys.modules[name])

    def stop(self) -> None:
        for owner, name, former in reversed(self.replaced):
            if former is ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, former)
        for name, module in sys.modules.items():
            if (finished := self.finished.get(name)) is not None:
                _add_to_graph(name, module, finished)

    def _replace(self, owner: object, name: str, value: object) -> None:
        self.replaced.append((owner, name, vars(owner).get(name, ABSENT)))
        setattr(owner, name, value)

    def _watch_imports(self) -> None:
        real_handle_fromlist = _machinery._handle_fromlist

        def find_and_load(name: str, import_: Callable[..., object]) -> object:
            self.open[-1].imports.add(name)
            if name in sys.modules:
                return hiding.real_find_and_load(name, import_)
            self._begin(name)
            try:
                return hiding.real_find_and_load(name, import_)
            finally:
                self._end(name)

        def handle_fromlist(module: Any, names: Any, import_: Any, **options: Any) -> object:
            self.open[-1].imports.update(f"{module.__name__}.{name}" for name in names)
            return real_handle_fromlist(module, names, import_, **options)

        # Every import of a loaded module asks this of its spec, Cython's too.
        def is_initializing(spec: Any) -> object:
            self.open[-1].imports.add(spec.name)
            return vars(spec).get("_initializing", False)

        def set_initializing(spec: Any, value: bool) -> None:
            vars(spec)["_initializing"] = value

        self._replace(_machinery, "_find_and_load", frames.as_machinery(find_and_load))
        self._replace(_machinery, "_handle_fromlist", frames.as_machinery(handle_fromlist))
        self._replace(
            _machinery.ModuleSpec, "_initializing", property(is_initializing, set_initializing)
        )

    def _begin(self, name: str) -> None:
        self._note_additions()
        if name in graph.hidden:
            # These modules have their records, so their effects go to one that is dropped.
            self.open.append(Import())
            inside, _ = graph.closure(name)
            hiding.show(inside)
            self.known |= inside
            self.finders = list(sys.meta_path)
        else:
            self.open.append(self.finished.setdefault(name, Import()))

    def _end(self, name: str) -> None:
        self._note_additions()
        ended = self.open.pop()
        if name in sys.modules:
            registries.watch(name, sys.modules[name])
        if name in graph.modules and name not in graph.places:
            # A second copy of a module that is not the stack's, which defusedxml makes and keeps.
            self.finished.pop(name, None)
            self.open[-1].absorb(ended)
        elif name not in sys.modules and ended not in self.open:
            self.finished.pop(name, None)
            self.known.discard(name)
            self.open[-1].absorb(ended)
            if "." not in name:
                self.open[-1].missed.add(name)

    def _note_additions(self) -> None:
        """Gives the innermost import the entries, finders and modules that it has put in place."""
        current = self.open[-1]
        current.entries += registries.changes()
        if sys.meta_path != self.finders:
            for finder in sys.meta_path:
                if finder not in self.finders:
                    is_first = finder is sys.meta_path[0]
                    current.effects.append(effects.Call(effects.add_finder, finder, is_first))
            self.finders = list(sys.meta_path)
        if len(sys.modules) == len(self.known):
            return
        for name in sys.modules.keys() - self.known:
            self.known.add(name)
            if name in self.finished or name in graph.modules:
                continue
            owner = next((it for it, its in self.finished.items() if its is current), None)
            self.finished[name] = alias = Import()
            alias.imports.update([owner] if owner else [])
            current.imports.add(name)
            if name.startswith(("cython_runtime", "_cython_")):
                graph.interchangeable.add(name)

    def _watch_variables(self) -> None:
        kind = type(os.environ)
        real_get = kind.__getitem__
        real_set = kind.__setitem__
        real_delete = kind.__delitem__

        def get(variables: Any, name: Any) -> object:
            self.open[-1].variables.add(os.fsdecode(name))
            return real_get(variables, name)

        def put(variables: Any, name: Any, value: Any) -> None:
            call = effects.Call(effects.set_variable, os.fsdecode(name), os.fsdecode(value))
            self.open[-1].effects.append(call)
            real_set(variables, name, value)

        def delete(variables: Any, name: Any) -> None:
            real_delete(variables, name)
            self.open[-1].effects.append(effects.Call(effects.unset_variable, os.fsdecode(name)))

        self._replace(kind, "__delitem__", delete)
        self._replace(kind, "__getitem__", get)
        self._replace(kind, "__setitem__", put)

    def _watch_exit_handlers(self) -> None:
        import atexit

        real_register = atexit.register

        def register(handler: Any, /, *arguments: object, **options: object) -> object:
            # `weakref.finalize` registers once, for whoever uses it later too.
            is_shared = getattr(handler, "__module__", None) == "weakref"
            is_stacked = "weakref" in self.finished or "weakref" in graph.places
            # A module may have kept this function, and call it during a job.
            if len(self.open) == 1 or (is_shared and not is_stacked):
                return real_register(handler, *arguments, **options)
            call = effects.Call(effects.add_exit_handler, handler, arguments, options)
            if is_shared:
                effects.add_to("weakref", call, self.finished)
            else:
                self.open[-1].effects.append(call)
            return handler

        self._replace(atexit, "register", register)

    def _watch_warnings(self) -> None:
        import warnings

        lasting: Any = warnings.filters
        real_add_filter = vars(warnings)["_add_filter"]
        recorder = self

        def add_filter(*entry: object, append: bool) -> None:
            # Inside `catch_warnings` the list is a copy.
            if warnings.filters is lasting:
                self.open[-1].effects.append(effects.Call(effects.add_filter, entry, append))
            real_add_filter(*entry, append=append)

        class Listener:
            """A filter's pattern, which matches no warning that reaches it."""

            def match(self, text: str) -> None:
                recorder.open[-1].has_warned = True

        effects.keep_filters(lasting)
        lasting.insert(0, ("ignore", Listener(), Warning, None, 0))
        self._replace(warnings, "_add_filter", add_filter)

    def _watch_logging(self) -> None:
        import logging

        real_get_logger = logging.Manager.getLogger
        real_is_enabled_for = logging.Logger.isEnabledFor

        def get_logger(manager: logging.Manager, name: str) -> logging.Logger:
            self.open[-1].effects.append(effects.Call(effects.add_logger, name))
            return real_get_logger(manager, name)

        def is_enabled_for(logger: logging.Logger, level: int) -> bool:
            self.open[-1].logged.add((logger.name, level))
            return real_is_enabled_for(logger, level)

        self._replace(logging.Manager, "getLogger", get_logger)
        self._replace(logging.Logger, "isEnabledFor", is_enabled_for)


def _add_to_graph(name: str, module: object, finished: Import) -> None:
    package = name.rpartition(".")[0]
    graph.modules[name] = module
    graph.places[name] = len(graph.places)
    graph.imports[name] = frozenset(sys.modules.keys() & {*finished.imports, package} - {name})
    if isinstance(path := graph.namespace(module).get("__file__"), str):
        graph.files[name] = path, graph.stamp(path)
        if path.endswith(".so") and "-packages/" in path:
            graph.native[name] = frozenset(finished.imports - {name})
    if finished.effects or finished.has_conditions():
        finished.imports.clear()
        graph.records[name] = finished
