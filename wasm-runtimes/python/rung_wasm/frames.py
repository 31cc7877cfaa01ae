"""Functions that leave no frame for a program to find below its own."""

from dis import opmap
from typing import Any, TypeVar

Function = TypeVar("Function")

# CPython's flag for code that tracers and profilers are not told about.
CO_NO_MONITORING_EVENTS = 0x2000000


def unseen(function: Function) -> Function:  # noqa: UP047
    """Decorates a function that tracebacks, warnings and `sys._getframe` then pass over.

    CPython passes over a frame until it has reached its `RESUME` instruction, so this takes that
    out. The function must not call `globals` or `locals`, which would see its caller's.
    """
    plain: Any = function
    code = plain.__code__
    instructions = bytearray(code.co_code)
    instructions[2 * instructions[::2].index(opmap["RESUME"])] = opmap["NOP"]
    flags = code.co_flags | CO_NO_MONITORING_EVENTS
    plain.__code__ = code.replace(co_code=bytes(instructions), co_flags=flags)
    return function
