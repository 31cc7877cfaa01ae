"""Makes `long` 64 bits wide throughout numpy's sources, as it is on x86-64 Linux.

The functions and constants that go with the type are swapped for their wide twins, some of which
are in c/limits.c. Pointers, `size_t` and `Py_ssize_t` stay narrow: mend.py mends where they meet.
"""

import re
import sys
from pathlib import Path

FOLDERS = """_core _core/include/numpy _core/include/numpy/random _core/src/common
_core/src/multiarray _core/src/multiarray/* _core/src/npymath _core/src/npysort _core/src/umath
linalg random random/include random/src/* .""".split()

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
TOKENS = {".c": C, ".cpp": C, ".h": C, ".hpp": C, ".inc": C, ".pxd": CYTHON, ".pyx": CYTHON}


def widen(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith('"'):
        return re.sub(r'(%[-0-9]*|^"(?=l[du]"))l(?=[diux])', r"\1ll", token)
    if token[0].isdigit() and re.fullmatch(r"(\d+|0x[0-9a-f]+)u?l", token, re.IGNORECASE):
        return token + token[-1]
    return TWINS.get(token, token)


def main() -> None:
    for folder in FOLDERS:
        for path in Path(sys.argv[1]).glob(f"{folder}/*.*"):
            if tokens := TOKENS.get(path.suffix):
                path.write_text(tokens.sub(widen, path.read_text()))


if __name__ == "__main__":
    main()
