"""Lets pandas load as it does where pyarrow is installed. Any real use of pyarrow climbs."""

import functools
import sys
from typing import Any, NoReturn

from rung_wasm import optional
from rung_wasm.adapting import Load, around

# The functions that `pandas.testing` calls as it loads, to list pyarrow's types.
FACTORIES = """binary bool_ date32 date64 decimal128 duration float32 float64 int16 int32 int64 int8
string time32 time64 timestamp uint16 uint32 uint64 uint8""".split()
# The text of each type that it asks for.
TEXTS = {"float32": "float", "float64": "double"} | {it: it for it in FACTORIES if "int" in it}

# Nothing here can be an instance of these, and pandas and its users ask.
optional.give_names(
    "pyarrow", "Array", "ChunkedArray", "DataType", "RecordBatch", "Scalar", "Table"
)


class ListedType:
    """Stands for one of pyarrow's types in the lists of `pandas.testing`."""

    __slots__ = ("_factory",)

    def __init__(self, factory: str, *args: object, **kwargs: object) -> None:
        self._factory = factory

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return sys.modules["pyarrow"].DataType

    def __str__(self) -> str:
        return TEXTS.get(self._factory) or self._climb()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._climb()

    def _climb(self, *args: object) -> NoReturn:
        optional.climb_for(f"pyarrow.{self._factory}", "pyarrow")

    __dir__ = __eq__ = __hash__ = __reduce_ex__ = __repr__ = _climb


@around("pandas._testing")
def _list_types_without_pyarrow(testing: Any, load: Load) -> None:
    # A job's own module of that name is left alone.
    if "pyarrow" not in optional.stand_ins():
        load()
        return
    members = vars(sys.modules["pyarrow"])
    members.update({name: functools.partial(ListedType, name) for name in FACTORIES})
    try:
        load()
    finally:
        for name in FACTORIES:
            del members[name]
