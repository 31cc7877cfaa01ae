"""Notes what a session does that leaves no trace for its packer to find."""

import codecs
import dis
import os
import posix
import sqlite3
import sys
from types import CodeType
from typing import Any

from rung_cell.readings import StandIn

LIBRARY = ("/usr/lib/", "<frozen ")
# Functions whose effect only C code holds.
WATCHED: list[tuple[Any, str]] = [
    (codecs, "register register_error unregister"),
    (os, "putenv register_at_fork unsetenv"),
    (posix, "putenv register_at_fork unsetenv"),
    (sqlite3, "enable_callback_tracebacks"),
    (sys, "addaudithook"),
]
PATHS = {f"{module.__name__}.{name}" for module, names in WATCHED for name in names.split()}
# Built-in functions whose results depend on the interpreter, and what SQLite cannot be asked about.
BUILT_INS = {"hash", "id"}
PHRASES = ("savepoint", "cache=shared")

# The dotted names of the watched functions that the job has called.
calls: set[str] = set()
# The built-in functions and the phrases that the job's code has.
words: set[str] = set()


def watch_calls() -> None:
    for module, names in WATCHED:
        for name in names.split():
            real = getattr(module, name)
            setattr(module, name, StandIn(real, _noting(f"{module.__name__}.{name}", real)))


def _noting(path: str, real: Any) -> Any:
    def call(*args: object, **options: object) -> object:
        result = real(*args, **options)
        # The library does the same on Linux, when it is imported or its variables are set.
        if not sys._getframe(2).f_code.co_filename.startswith(LIBRARY):
            calls.add(path)
        return result

    return call


def note_code(code: CodeType) -> None:
    if (BUILT_INS - words).intersection(code.co_names):
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                words.update(BUILT_INS.intersection([instruction.argval]))
    for constant in code.co_consts:
        if type(constant) is CodeType:
            note_code(constant)
        elif type(constant) is str:
            words.update(phrase for phrase in PHRASES if phrase in constant.lower())
