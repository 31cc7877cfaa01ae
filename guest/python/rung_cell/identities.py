"""Lets `id` go on giving the numbers that it gave in wasm, for the job may have kept them."""

import builtins
import weakref
from typing import Any

from rung_cell.readings import StandIn

_real_id = id
# By each object's address here: its address in wasm, and what keeps the entry true.
_former: dict[int, tuple[int, object]] = {}


def keep(pairs: list[tuple[Any, int]]) -> None:
    for item, address in pairs:
        key = _real_id(item)
        try:
            _former[key] = address, weakref.ref(item, lambda _, key=key: _former.pop(key, None))  # type: ignore[misc]
        except TypeError:
            _former[key] = address, item
    if _former:
        vars(builtins)["id"] = StandIn(_real_id, _id)


def _id(item: object, /) -> int:
    address = _real_id(item)
    return _former.get(address, (address,))[0]
