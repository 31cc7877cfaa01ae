"""Each cell's source and value, which become IPython's `In` and `Out` when it is loaded.

A sandbox has less memory than a desktop, and a value that is kept stays open. So the oldest values
go once they weigh too much together, and an open one goes when the next value comes.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The bytes that the values before the last may take.
MAX_WEIGHT = 64 << 20
# As IPython's `cache_size`.
MAX_VALUES = 1000
# About the bytes for each item of a built-in container.
ITEM_WEIGHT = 64
# What libraries' objects take that tell no size, such as the axes of a figure.
OBJECT_WEIGHT = 1 << 20

# By the cell's number, which starts at 1.
inputs = [""]
outputs: dict[int, object] = {}
_weights: dict[int, int] = {}


class Latest:
    """Where the session has got to."""

    # The number of the cell that is running.
    number = 0
    # That of the last cell with a value.
    output = 0
    # The weight of all that is kept.
    weight = 0


def add_input(number: int, text: str) -> None:
    Latest.number = number
    # The host carries some cells out by itself.
    while len(inputs) < number:
        inputs.append("")
    inputs.append(text)


def current_filename() -> str:
    """The running cell's name in tracebacks."""
    return f"<cell {Latest.number}>"


def add_output(value: object) -> list[int]:
    """Keeps the running cell's value, and returns the numbers of those that it has let go."""
    dropped = []
    if _weights.get(Latest.output, 0) > MAX_WEIGHT:
        dropped.append(_drop(Latest.output))
    while _weights and (Latest.weight > MAX_WEIGHT or len(_weights) >= MAX_VALUES):
        dropped.append(_drop(next(iter(_weights))))
    _keep(Latest.number, value)
    return dropped


def restore(earlier_inputs: list[str], earlier_outputs: dict[int, object]) -> None:
    inputs[:] = earlier_inputs
    Latest.number = len(inputs) - 1
    Latest.weight = 0
    outputs.clear()
    _weights.clear()
    for number, value in earlier_outputs.items():
        _keep(number, value)


def _keep(number: int, value: object) -> None:
    weight = _weigh(value)
    Latest.output = number
    Latest.weight += weight - _weights.get(number, 0)
    _weights[number] = weight
    outputs[number] = value


def _drop(number: int) -> int:
    Latest.weight -= _weights.pop(number)
    outputs.pop(number, None)
    return number


def _weigh(value: Any, depth: int = 2) -> int:
    """Guesses the bytes that a value keeps alive, by rules that are the same in every tier."""
    kind = type(value)
    if kind is int or kind is bool or kind is float or value is None:
        return 0
    if kind is str or kind is bytes or kind is bytearray:
        return len(value)
    if kind is list or kind is tuple or kind is set or kind is dict:
        items = value.values() if kind is dict else value
        if not depth:
            return len(value) * ITEM_WEIGHT
        sample = [_weigh(item, depth - 1) for item, _ in zip(items, range(8), strict=False)]
        return len(value) * (ITEM_WEIGHT + sum(sample) // max(len(sample), 1))
    try:
        return _weigh_object(value)
    except Exception:
        return OBJECT_WEIGHT


def _weigh_object(value: Any) -> int:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if package == "pandas" and hasattr(value, "_mgr"):
        return sum(map(_weigh_object, value._mgr.arrays))
    if package == "numpy" and getattr(value, "base", None) is not None:
        # A view keeps the whole array.
        return int(getattr(value.base, "nbytes", value.nbytes))
    if hasattr(kind, "nbytes"):
        return int(value.nbytes)
    if hasattr(kind, "close") or hasattr(kind, "__del__"):
        return MAX_WEIGHT + 1
    return OBJECT_WEIGHT if package == "matplotlib" else ITEM_WEIGHT
