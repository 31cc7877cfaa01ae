"""Moves a session's numpy arrays to the VM. Their own pickles would part a view from its base."""

import pickle
import sys
from typing import Any


def reduce(array: Any) -> tuple[Any, ...] | None:
    """In wasm: how to pickle an array, unless its own way will do or it is something else."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(array, numpy.ndarray):
        return None
    owner = array
    while isinstance(owner.base, numpy.ndarray):
        owner = owner.base
    # Pointers are not of one size in the two tiers.
    if array.dtype.hasobject and array.base is None and array.flags.writeable:
        return None
    is_whole = owner.base is None or (type(owner.base) is bytes and owner.flags.forc)
    if owner.dtype.hasobject or not is_whole or array.flags.writeable > owner.flags.writeable:
        raise pickle.PicklingError("an array shares memory that cannot be moved")
    source = _memory(owner).tobytes() if owner is array else owner
    start, origin = (it.__array_interface__["data"][0] for it in (array, owner))
    layout = type(array), array.shape, array.dtype, array.strides, start - origin
    state = array.flags.writeable, getattr(array, "__dict__", None)
    return make, (source, *layout), state, None, None, fill


def make(source: Any, cls: type, shape: Any, dtype: Any, strides: Any, offset: int) -> object:
    """A view of the array `source`, or an array that owns a copy of those bytes."""
    numpy = sys.modules["numpy"]
    if not isinstance(source, bytes):
        return numpy.ndarray.__new__(cls, shape, dtype, _memory(source), offset, strides)
    array = numpy.ndarray.__new__(cls, shape, dtype, strides=strides if source else None)
    _memory(array).data[:] = source
    return array


def fill(array: Any, state: tuple[bool, dict[str, object] | None]) -> None:
    array.flags.writeable, namespace = state
    if namespace is not None:
        object.__setattr__(array, "__dict__", namespace)


def _memory(owner: Any) -> Any:
    return sys.modules["numpy"].asarray(owner).ravel("K").view("u1")
