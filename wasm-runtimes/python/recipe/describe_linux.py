"""Prints, as a Python literal, what the guest image's CPython has in its native modules.

Runs on that very interpreter. The wasm build fills its gaps from this; see rung_wasm/shadows.py.
"""

import ast
import builtins
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path

DESCRIBED = """posix time select _decimal _locale _signal _sqlite3 _thread _dbm _hashlib
_multiprocessing _posixshmem _posixsubprocess _socket _ssl fcntl grp mmap pwd readline resource
syslog termios""".split()

# `ssl` looks these up while it is imported.
SSL_PURPOSES = ["1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2"]


def docstring(function: object) -> str:
    """As C code gives it, with the signature first."""
    signature = getattr(function, "__text_signature__", None)
    head = f"{getattr(function, '__name__', '')}{signature}\n--\n\n" if signature else ""
    return head + (function.__doc__ or "")


def describe(value: object) -> tuple[str, object]:
    if isinstance(value, type) and issubclass(value, BaseException):
        ancestors = [base.__name__ for base in value.__mro__ if base in vars(builtins).values()]
        return "exception", (value.__module__, value.__name__, ancestors[0])
    if isinstance(value, type):
        return "class", [name for name in vars(value) if not name.startswith("__")]
    if callable(value):
        return "function", docstring(value)
    try:
        is_literal = type(value) is type(ast.literal_eval(repr(value)))
    except (SyntaxError, ValueError):
        is_literal = False
    return ("constant", value) if is_literal else ("opaque", None)


def main() -> None:
    modules = {}
    for name in DESCRIBED:
        members = vars(importlib.import_module(name)).items()
        modules[name] = {
            key: describe(value)
            for key, value in members
            if not key.startswith("__") and key != "environ"
        }
    # The guest image leaves out the modules that exist only to test CPython.
    shared = Path(sys.prefix, "lib/python3.13/lib-dynload").iterdir()
    shared = (path for path in shared if "test" not in path.name and "xx" not in path.name)
    txt2obj = importlib.import_module("_ssl").txt2obj
    description = {
        "modules": modules,
        "native": sorted({*sys.builtin_module_names, *(p.name.split(".")[0] for p in shared)}),
        "built_in": sys.builtin_module_names,
        "thread_info": tuple(sys.thread_info),
        "ssl_purposes": {oid: txt2obj(oid, name=False) for oid in SSL_PURPOSES},
        "extension_suffixes": importlib.machinery.EXTENSION_SUFFIXES,
        "digests": sorted(hashlib.algorithms_available),
        "libc": os.confstr("CS_GNU_LIBC_VERSION"),
        "version": sys.version,
        "multiarch": sys.implementation._multiarch,
        "maxsize": sys.maxsize,
    }
    print(repr(description))


if __name__ == "__main__":
    main()
