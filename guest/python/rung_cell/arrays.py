"""Moves a session's numpy arrays to the VM. Their own pickles would part a view from its base.

An array is its form, and either the root whose memory it views or its own data. Strides and offsets
are in Linux's bytes, where a pointer has 8.
"""

import array as standard_arrays
import contextlib
import pickle
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from rung_cell import large_arrays

POINTER = 8
# What an array may have between itself and the array that owns its memory: Cython's typed views,
# and the holder that `as_strided` makes.
GO_BETWEENS = ("memoryview", "_memoryviewslice", "DummyArray")
BUFFERS = (bytes, bytearray, standard_arrays.array)


class Form(NamedTuple):
    cls: type
    shape: tuple[int, ...]
    dtype: Any
    strides: tuple[int, ...]
    offset: int


class State(NamedTuple):
    """What an array is given once it has been made, since that may lead back to it."""

    is_writeable: bool
    namespace: dict[str, object] | None
    # The objects that its data lacks, and their positions in memory unless they are all of them.
    objects: list[Any]
    positions: list[int] | None


def is_array(item: object) -> bool:
    return issubclass(type(item), getattr(sys.modules.get("numpy"), "ndarray", ()))


def reduce(item: Any, large: large_arrays.Writer | None) -> tuple[Any, ...] | None:
    """In wasm: how to pickle an array or a dtype, unless its own way will do or it is neither."""
    numpy = sys.modules.get("numpy")
    if issubclass(type(item), getattr(numpy, "dtype", ())) and (text := _name_of(item)):
        return sys.modules["numpy"].dtype, (text,)
    parts = take_apart(item, large) if is_array(item) else None
    if parts is None:
        return None
    form, root, data, state = parts
    return build, (tuple(form), root, data), tuple(state), None, None, finish


def _name_of(dtype: Any) -> str | None:
    """A dtype that is unpickled is a copy, where one that is named is numpy's own."""
    if dtype.metadata is not None or dtype.names is not None or dtype.subdtype is not None:
        return None
    if dtype.isbuiltin == 1:
        return str(dtype.char)
    return str(dtype.str) if dtype.kind in "mM" else None


def take_apart(
    array: Any, large: large_arrays.Writer | None
) -> tuple[Form, Any, bytes | int | None, State] | None:
    """The arguments of `build`, and that of `finish`. A large array's data goes to `large`."""
    root = root_of(array)
    is_writeable = array.flags.writeable
    if any(map(_has_inner_pointers, [array, root])):
        if array.base is None and is_writeable:
            return None
        raise pickle.PicklingError("an array shares memory that cannot be moved")
    form = form_of(array, root)
    state = State(is_writeable, getattr(array, "__dict__", None), [], None)
    if root is not array:
        return form, root, None, state
    memory = memory_of(array)
    if large and large.wants(memory) and form.cls is sys.modules["numpy"].ndarray:
        number, positions = large.add(form, memory)
        return form, None, number, state._replace(objects=[*memory[positions]], positions=positions)
    if array.dtype.hasobject:
        return form, None, None, state._replace(objects=memory.tolist())
    return form, None, memory.tobytes(), state


def _has_inner_pointers(item: Any) -> bool:
    """Whether it is an array of records with objects, or of strings that are kept elsewhere."""
    return is_array(item) and item.dtype.hasobject and item.dtype.kind != "O"


def root_of(array: Any) -> Any:
    """The array or the built-in buffer that has an array's memory."""
    holder = root = array
    while holder is not None and type(holder).__name__ != "PyCapsule":
        if is_array(holder):
            root, holder = holder, sys.modules["numpy"].ndarray.base.__get__(holder)
        elif type(holder) in BUFFERS:
            return holder
        elif type(holder) is memoryview:
            holder = holder.obj
        elif type(holder).__name__ in GO_BETWEENS:
            holder = holder.base
        else:
            raise pickle.PicklingError("an array shares memory that cannot be moved")
    # A capsule keeps the memory of a result of C++, which nothing else has.
    if root.size and _address(memory_of(root)) != _address(root):
        raise pickle.PicklingError("an array has gaps in its own memory")
    return root


def form_of(array: Any, root: Any) -> Form:
    numpy = sys.modules["numpy"]
    plain = numpy.asarray(array)
    offset = 0
    if root is not array and plain.size:
        offset = _address(plain) - _address(memory_of(root))
    strides = plain.strides
    if plain.dtype.hasobject:
        offset = offset * POINTER // tuple.__itemsize__
        strides = tuple(stride * POINTER // plain.itemsize for stride in strides)
    dtype = _name_of(plain.dtype) or plain.dtype
    return Form(type(array), plain.shape, dtype, strides, offset)


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def memory_of(root: Any) -> Any:
    """All of a root's memory in a row: its objects, or else its bytes."""
    numpy = sys.modules["numpy"]
    if not is_array(root):
        return numpy.frombuffer(root, "u1")
    row = numpy.asarray(root).ravel("K")
    return row if row.dtype.hasobject else row.view("u1")


def build(form: Any, root: Any, data: bytes | int | None) -> Any:
    """A view of `root`, the large array with the number `data`, or a new one with those bytes."""
    cls, shape, dtype, strides, offset = form
    new = sys.modules["numpy"].ndarray.__new__
    if isinstance(data, int):
        return large_arrays.received[data]
    if root is None:
        array = new(cls, shape, dtype, strides=strides if all(shape) else None)
        if data:
            memory_of(array).data[:] = data
        return array
    if not is_array(root):
        return new(cls, shape, dtype, root, offset, strides)
    with thawed(root):
        return new(cls, shape, dtype, memory_of(root), offset, strides)


def finish(array: Any, state: Any) -> None:
    is_writeable, namespace, objects, positions = state
    if objects:
        row = sys.modules["numpy"].fromiter(objects, object, len(objects))
        memory_of(array)[... if positions is None else positions] = row
    fill(array, (is_writeable, namespace))


@contextlib.contextmanager
def thawed(owner: Any) -> Iterator[None]:
    """A `with` block in which an array that owns its memory can be written."""
    was_writeable = owner.flags.writeable
    owner.flags.writeable = True
    try:
        yield
    finally:
        owner.flags.writeable = was_writeable


def make(source: Any, cls: type, shape: Any, dtype: Any, strides: Any, offset: int) -> object:
    """`build`, as the packer of a session that an earlier rung has paused calls it."""
    form = Form(cls, shape, dtype, strides, offset)
    return build(form, None, source) if isinstance(source, bytes) else build(form, source, None)


def fill(array: Any, state: tuple[bool, dict[str, object] | None]) -> None:
    is_writeable, namespace = state
    if not is_writeable:
        array.flags.writeable = False
    if namespace is not None:
        object.__setattr__(array, "__dict__", namespace)
