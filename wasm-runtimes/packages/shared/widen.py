"""Makes `long` 64 bits wide in the files argv[1:], as it is on x86-64 Linux.

The functions and constants that go with the type are swapped for their wide twins, some of which
include/wide.h declares. Pointers, `size_t` and `Py_ssize_t` stay narrow. A file of a kind other
than C, C++ or Cython is left alone.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

TWINS = {
    "long": "long long",
    "LONG_MAX": "LLONG_MAX",
    "LONG_MIN": "LLONG_MIN",
    "ULONG_MAX": "ULLONG_MAX",
    "__builtin_popcountl": "__builtin_popcountll",
    "labs": "llabs",
    "strtol": "strtoll",
    "PyOS_strtol": "strtoll",
    "PyOS_strtoul": "strtoull",
    "PyLong_AsLong": "rung_as_long",
    "PyLong_AsLongAndOverflow": "PyLong_AsLongLongAndOverflow",
    "PyLong_AsUnsignedLong": "rung_as_unsigned_long",
    "PyLong_FromLong": "PyLong_FromLongLong",
    "PyLong_FromSsize_t": "PyLong_FromLongLong",
    "PyLong_FromUnsignedLong": "PyLong_FromUnsignedLongLong",
    "PySlice_GetIndicesEx": "rung_slice",
}

# Comments and strings are matched so that the words in them are not. So are the types that only
# start with `long`.
WORDS = r"|long\s+(?:long|double)\b|\.?\d(?:[eEpP][-+]|[\w.])*|\.?\w+"
STRINGS = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
C = re.compile(r"/\*.*?\*/|//[^\n]*|" + STRINGS + WORDS, re.DOTALL)
CYTHON = re.compile(r'""".*?"""|#[^\n]*|' + STRINGS + WORDS, re.DOTALL)
TOKENS = {
    **dict.fromkeys([".c", ".cpp", ".h", ".hpp", ".inc"], C),
    **dict.fromkeys([".pxd", ".pxi", ".pyx"], CYTHON),
}


def widen_files(paths: Iterable[Path], twins: Mapping[str, str] = TWINS) -> None:
    """Swaps each word of `twins`, and widens the formats and the literals of `long`."""

    def widen(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith('"'):
            return re.sub(r'(%[-0-9]*|^"(?=l[du]"))l(?=[diux])', r"\1ll", token)
        if token[0].isdigit() and re.fullmatch(r"(\d+|0x[0-9a-f]+)u?l", token, re.IGNORECASE):
            return token + token[-1]
        return twins.get(token, token)

    for path in paths:
        if tokens := TOKENS.get(path.suffix):
            text = path.read_text(errors="surrogateescape")
            path.write_text(tokens.sub(widen, text), errors="surrogateescape")


if __name__ == "__main__":
    widen_files(map(Path, sys.argv[1:]))
