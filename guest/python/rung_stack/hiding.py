"""Keeps the stack's modules out of `sys.modules` until the job imports them."""

from __future__ import annotations

import _imp
import sys

from rung_cell import frames
from rung_stack import conditions, effects, graph, libraries
from rung_stack.tier import Tier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_machinery: Any = sys.modules["_frozen_importlib"]
real_find_and_load = _machinery._find_and_load

# The hidden modules that are their package's attribute, and those that will be once imported.
_attached: set[str] = set()
_detached: set[str] = set()
# For each package: its modules of either kind.
_members: dict[str, set[str]] = {}


def install() -> None:
    """Has each import of a hidden module show it, if it can be used."""
    _machinery._find_and_load = _find_and_load


def hide() -> None:
    """Takes back every import of the stack's modules."""
    effects.take_back()
    graph.hidden.clear()
    graph.hidden.update((name, graph.modules[name]) for name in graph.places)
    for name, module in graph.hidden.items():
        sys.modules.pop(name, None)
        package, _, member = name.rpartition(".")
        if graph.namespace(graph.modules.get(package)).get(member, ...) is module:
            _attached.add(name)
            _members.setdefault(package, set()).add(name)
    _detach(name for name in _attached if name.rpartition(".")[0] not in graph.hidden)


def show(names: set[str]) -> None:
    """Does what importing the hidden modules `names` would, and runs none of their code."""
    ordered = graph.in_order(names)
    _attached.difference_update(names)
    for package in _members.keys() & names:
        _detach(_attached & _members[package])
    for name in _detached & names:
        package, _, member = name.rpartition(".")
        graph.namespace(graph.modules[package])[member] = graph.modules[name]
    _detached.difference_update(names)
    kept = {name: sys.modules[name] for name in sys.modules.keys() & graph.interchangeable}
    sys.modules.update(zip(ordered, map(graph.hidden.pop, ordered), strict=True))
    sys.modules.update(kept)
    effects.apply(names)


def _detach(names: Iterable[str]) -> None:
    for name in list(names):
        package, _, member = name.rpartition(".")
        graph.namespace(graph.modules[package]).pop(member, None)
        _attached.remove(name)
        _detached.add(name)


@frames.as_machinery
def _find_and_load(name: str, import_: Callable[..., object]) -> object:
    if name in graph.hidden and name not in sys.modules and name not in graph.interchangeable:
        # The lock is Python's own, so a fork waits for it.
        _imp.acquire_lock()
        try:
            _show_or_drop(name)
        finally:
            _imp.release_lock()
    try:
        return real_find_and_load(name, import_)
    except BaseException as error:
        frames.drop_own_frame(error)
        raise


def _show_or_drop(name: str) -> None:
    while name in graph.hidden:
        inside, outside = graph.closure(name)
        untouched = Tier.current.import_unstacked(outside)
        misfits = conditions.misfits(inside, outside - untouched)
        # A finder that was asked may have imported some of these.
        if not graph.hidden.keys() >= inside:
            continue
        if misfits:
            _drop(graph.importers(misfits))
        else:
            Tier.current.run_import(inside, _renew_and_show)


def _renew_and_show(inside: set[str]) -> None:
    if unknown := libraries.renew(inside):
        _drop(graph.importers(unknown))
    else:
        conditions.rebind_clocks(inside)
        show(inside)
        libraries.reseed(inside)


def _drop(names: set[str]) -> None:
    """Leaves hidden modules to an ordinary import."""
    _detach(_attached & names)
    effects.forget(names)
    Tier.current.forget_native(names)
    for name in names:
        del graph.hidden[name]
