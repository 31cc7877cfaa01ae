"""The sizes that objects have on x86-64, for `memory_usage` and `info`."""

import datetime
import sys
from typing import Any

from rung_wasm.adapting import after

POINTER = 8
DIGIT_BITS = 30
# The types whose instances all have one size.
FIXED: dict[type, int] = {
    type(None): 16,
    bool: 28,
    complex: 32,
    datetime.date: 32,
    datetime.datetime: 48,
    datetime.time: 40,
    datetime.timedelta: 40,
    float: 24,
    range: 48,
}
# What a string takes beyond its size here, by whether it is ASCII. Only the header differs.
WIDER_HEADER = {
    True: 43 - "ab".__sizeof__(),
    # A literal might keep its UTF-8 too.
    False: 59 - b"\xe9\xe9".decode("latin-1").__sizeof__(),
}


def getsizeof(item: Any, *default: int) -> int:
    """`sys.getsizeof`, for the types that columns and labels commonly hold. Any other climbs."""
    kind = type(item)
    if kind is str:
        return int(item.__sizeof__()) + WIDER_HEADER[item.isascii()]
    if kind in FIXED:
        return FIXED[kind]
    if kind is int:
        digits = max(1, -(-int(item.bit_length()) // DIGIT_BITS))
        return 24 + 4 * digits
    if kind is bytes:
        return 33 + len(item)
    if kind is tuple:
        return 40 + POINTER * len(item)
    if kind is list:
        slots = int(item.__sizeof__() - [].__sizeof__()) // tuple.__itemsize__
        return 56 + POINTER * slots
    return sys.getsizeof(item, *default)


@after("pandas")
def _note_scalars(pandas: Any) -> None:
    numpy = sys.modules["numpy"]
    FIXED.update({type(pandas.NA): 48, type(pandas.NaT): 88, pandas.Timestamp: 120})
    FIXED.update({numpy.float64: 32, numpy.int64: 32})


@after("pandas._libs.lib", "pandas.core.indexes.multi", "pandas.core.indexes.range")
def _measure_as_linux(module: Any) -> None:
    module.getsizeof = getsizeof
