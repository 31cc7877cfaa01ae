"""Edits the C that Cython has written, in the files argv[1:], to take Linux's sizes.

CPython and numpy here give a buffer's `l` 8 bytes, as on Linux, though C's `long` has 4.
"""

import re
import sys
from pathlib import Path

# In the functions that give a format character's size, alignment and padding.
LONG_ITEM = re.compile(r"^ *case 'l': case 'L': return sizeof.*", re.MULTILINE)


def widen_item(line: re.Match[str]) -> str:
    text = re.sub(r"\(long\)", "(long long)", line[0])
    return re.sub(r"(?<=_)long\b", "longlong", text)


def main() -> None:
    for path in map(Path, sys.argv[1:]):
        path.write_text(LONG_ITEM.sub(widen_item, path.read_text()))


if __name__ == "__main__":
    main()
