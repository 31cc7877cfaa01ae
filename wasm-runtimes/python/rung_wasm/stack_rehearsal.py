"""Imports and uses a stack's libraries before its snapshot, and takes back what that did.

What stays is specialised bytecode, compiled patterns, and what classes make once for all callers,
such as mathtext's grammar. rehearsal.py does the same for the runner.
"""

import functools
import gc
import sys
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from rung_stack import graph, hiding
from rung_wasm import hidden
from rung_wasm.exercises import EXERCISES

# A function's instructions are specialised the second time that they run.
ROUNDS = 3
ABSENT = object()
CACHED_FUNCTION = type(functools.cache(id))


def rehearse(libraries: list[str]) -> None:
    """Call it with all of the stack hidden, and it leaves it so."""
    tables = [(table, _contents(table)) for table in _tables()]
    caches = [it for it in gc.get_objects() if type(it) is CACHED_FUNCTION]
    sizes = [cache.cache_info().currsize for cache in caches]
    for _ in range(ROUNDS):
        for needed, exercise in EXERCISES.items():
            if set(libraries) >= set(needed.split()):
                exercise()
        if others := sys.modules.keys() - graph.modules.keys():
            raise RuntimeError(f"a rehearsal imported what is not preloaded: {sorted(others)}")
        if any(sys.modules.get(name, it) is not it for name, it in graph.modules.items()):
            raise RuntimeError("a rehearsal could not use a preloaded module")
        # Their results may depend on the job, or hold an open font.
        for cache, size in zip(caches, sizes, strict=True):
            if cache.cache_info().currsize != size:
                cache.cache_clear()
        hiding.hide()
        hidden.hide()
        for table, contents in tables:
            _restore(table, contents)
    gc.collect()


def _tables() -> Iterator[Any]:
    """The variables of the stack's modules, and the containers that those name."""
    seen = {id(sys.modules), id(vars(sys.modules["builtins"]))}
    for name in graph.places:
        variables = graph.namespace(graph.modules[name])
        for table in variables, *variables.values():
            kind = type(table)
            is_plain_inside = issubclass(kind, dict) and not issubclass(kind, OrderedDict)
            if (is_plain_inside or kind in (list, set)) and id(table) not in seen:
                seen.add(id(table))
                yield table


def _contents(table: Any) -> Any:
    """A copy, made past the methods of a class such as matplotlib's `RcParams`."""
    return dict(dict.items(table)) if isinstance(table, dict) else table.copy()


def _restore(table: Any, contents: Any) -> None:
    if isinstance(table, list):
        table[:] = contents
    elif isinstance(table, set):
        # Any other write could change the order of its members.
        table ^= table ^ contents
    else:
        for key in dict.keys(table) | contents.keys():
            now = dict.get(table, key, ABSENT)
            before = contents.get(key, ABSENT)
            if now is before or _is_submodule(table, key, now if before is ABSENT else before):
                continue
            if before is ABSENT:
                dict.__delitem__(table, key)
            else:
                dict.__setitem__(table, key, before)


def _is_submodule(table: Any, key: object, value: object) -> bool:
    """`hiding` decides whether a package has such a member."""
    return graph.modules.get(f"{dict.get(table, '__name__')}.{key}", ABSENT) is value
