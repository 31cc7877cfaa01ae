"""Streams the data of a session's large arrays, so that neither tier holds a second copy of it.

They come before the rest of the state. Each is a pickled list with its form, and then its bytes. An
array of objects has pickled lists of them instead, in which all but plain values are `None`.
"""

import itertools
import operator
import pickle
import types
from collections.abc import Iterable
from typing import Any

from rung_cell.shapes import ATOMS

# The bytes, and the objects, from which an array is large.
MIN_BYTES = 1 << 16
MIN_OBJECTS = 1 << 10
OBJECTS_PER_PICKLE = 1 << 16

# In Linux: the arrays that have been read, by their numbers.
received: list[Any] = []


class Writer:
    def __init__(self, file: Any, named_floats: Iterable[float], takes_objects: bool) -> None:
        """`named_floats` keep their identity, as `numpy.nan` must."""
        self.file = file
        self.named_floats = list(named_floats)
        self.takes_objects = takes_objects
        self.count = 0
        # One memo serves all arrays, since a frame's copy shares its strings.
        self.pickler = pickle.Pickler(file, protocol=5)

    def wants(self, memory: Any) -> bool:
        if memory.dtype.hasobject:
            return self.takes_objects and len(memory) >= MIN_OBJECTS
        return len(memory) >= MIN_BYTES

    def add(self, form: Any, memory: Any) -> tuple[int, list[int]]:
        """Returns the array's number, and the positions of the objects that are left out."""
        pickle.dump([form.shape, form.dtype, form.strides], self.file, protocol=5)
        positions: list[int] = []
        if memory.dtype.hasobject:
            for start in range(0, len(memory), OBJECTS_PER_PICKLE):
                objects = memory[start : start + OBJECTS_PER_PICKLE].tolist()
                for position in self._find_others(objects):
                    objects[position] = None
                    positions.append(start + position)
                self.pickler.dump(objects)
        else:
            self.file.write(memory.data)
        self.count += 1
        return self.count - 1, positions

    def _find_others(self, objects: list[Any]) -> list[int]:
        """The positions of all but plain values. No Python code runs for each object."""
        kinds = set(map(type, objects))
        tests: list[Iterable[bool]] = []
        if others := kinds - ATOMS:
            tests.append(map(others.__contains__, map(type, objects)))
        if float in kinds:
            tests += [map(operator.is_, objects, itertools.repeat(it)) for it in self.named_floats]
        return [at for test in tests for at in itertools.compress(itertools.count(), test)]


def read(file: Any, head: Any) -> Any:
    """Reads the arrays into `received`, from the first one's `head` on. Returns the next pickle."""
    import numpy

    # An unpickler that could peek would read on into an array's bytes.
    unbuffered: Any = types.SimpleNamespace(
        read=file.read, readinto=file.readinto, readline=file.readline
    )
    unpickler = pickle.Unpickler(unbuffered)
    while type(head) is list:
        shape, dtype, strides = head
        array = numpy.ndarray(shape, dtype, strides=strides)
        row = array.ravel("K")
        if array.dtype.hasobject:
            for start in range(0, len(row), OBJECTS_PER_PICKLE):
                objects = unpickler.load()
                row[start : start + len(objects)] = numpy.fromiter(objects, object, len(objects))
        elif file.readinto(row.view("u1").data) != array.nbytes:
            raise EOFError("an array is cut short")
        received.append(array)
        head = pickle.load(file)
    return head
