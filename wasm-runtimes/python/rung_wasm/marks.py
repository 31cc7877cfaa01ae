"""Notes what a session does that leaves no trace for its packer to find."""

import codecs
import dis
import itertools
import os
import posix
import sqlite3
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any

from rung_cell import movable
from rung_cell.readings import StandIn

LIBRARY = ("/usr/lib/", "/usr/local/lib/", "<frozen ")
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
# lxml's functions whose effect only C code holds.
OF_LXML = {
    "FunctionNamespace",
    "PyType",
    "enable_recursive_str",
    "getRegisteredTypes",
    "get_default_parser",
    "register_namespace",
    "set_default_parser",
    "set_element_class_lookup",
    "set_pytype_attribute_tag",
    "use_global_python_log",
}
# What a job can change inside a function. The library's functions go by name, and are not watched.
OF_FUNCTIONS = {"__code__", "__defaults__", "__kwdefaults__"}
IMPORTERS = {"__import__", "import_module"}
# The instructions that change an attribute, and the ways to change one whose name is a string.
ASSIGNMENTS = {dis.opmap["DELETE_ATTR"], dis.opmap["STORE_ATTR"]}
ASSIGNERS = {"__dict__", "__setattr__", "delattr", "setattr", "vars"}

# The dotted names of the watched functions that the job has called.
calls: set[str] = set()
# The built-in functions, the names and the phrases that the job's code has.
words: set[str] = set()
# The job's code that changes attributes. Reading it is left until the session climbs.
_assigning: list[CodeType] = []
_assigned: set[str] = set()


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
    if not (ASSIGNMENTS.isdisjoint(code.co_code[::2]) and ASSIGNERS.isdisjoint(code.co_names)):
        _assigning.append(code)
    if (BUILT_INS - words).intersection(code.co_names):
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                words.update(BUILT_INS.intersection([instruction.argval]))
    words.update(OF_LXML.intersection(code.co_names))
    if not OF_FUNCTIONS.isdisjoint(code.co_names):
        words.update(filter(None, map(_changed_in_a_function, dis.get_instructions(code))))
    if not movable.HELPERS.isdisjoint(map(movable.package_of, code.co_names)):
        _note_helpers(it.argval for it in dis.get_instructions(code) if it.opname == "IMPORT_NAME")
    if not IMPORTERS.isdisjoint(code.co_names):
        _note_helpers(code.co_consts)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            note_code(constant)
        elif type(constant) is str:
            words.update(phrase for phrase in PHRASES if phrase in constant.lower())
            if constant in OF_FUNCTIONS and "setattr" in code.co_names:
                words.add(constant)


def _changed_in_a_function(instruction: dis.Instruction) -> str | None:
    """Defaults can be changed in place once they have been read. Code can only be replaced."""
    if not instruction.opname.endswith("_ATTR") or instruction.argval not in OF_FUNCTIONS:
        return None
    is_harmless = (instruction.opname, instruction.argval) == ("LOAD_ATTR", "__code__")
    return None if is_harmless else str(instruction.argval)


def _note_helpers(imported: Iterable[object]) -> None:
    words.update(movable.HELPERS.intersection(map(movable.package_of, imported)))


def assigned_attributes() -> set[str]:
    """The names of the attributes that the job's code may change, other than those of `self`."""
    while _assigning:
        code = _assigning.pop()
        for before, instruction in itertools.pairwise(dis.get_instructions(code)):
            owner = before.argrepr.rpartition(" ")[2]
            if instruction.opcode in ASSIGNMENTS and owner != "self":
                _assigned.add(instruction.argval)
        if not ASSIGNERS.isdisjoint(code.co_names):
            _assigned.update(it for it in code.co_consts if type(it) is str)
    return _assigned
