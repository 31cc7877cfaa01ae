"""Runs Cython with the arguments argv[2:], and gives argv[1], which it writes, Linux's sizes.

Cython takes `long`, `Py_ssize_t` and `Py_hash_t` to be equally wide, and chooses among them for its
own variables. Here `long` is widened, so that only `Py_ssize_t` and `size_t` are narrow.
"""

import gc
import re
import sys
from pathlib import Path

from Cython.Compiler import Main, PyrexTypes  # type: ignore[import-not-found]
from mend import ALLOCATORS
from widen import TWINS, widen_files

# Patterns in what Cython writes, and their replacements.
EDITS = {
    # A fused function chooses its variant by `dtype.itemsize`, which for objects is Linux's.
    r"(?<=__pyx_v_itemsize == )\(sizeof\(void \*\)\)": "8",
    # Several modules define this constant.
    r"\n(?=const \w+ __Pyx_divmod_ERROR_VALUE)": "\nstatic ",
}


def describe_integers() -> None:
    """Has any sum, comparison or index that involves a wide integer use the wide type."""
    for narrow in (
        PyrexTypes.c_py_ssize_t_type,
        PyrexTypes.c_ssize_t_type,
        PyrexTypes.c_size_t_type,
    ):
        narrow.rank = PyrexTypes.RANK_LONG - 0.25
    PyrexTypes.CPyHashTType.from_py_function = "rung_pandas_as_index"
    PyrexTypes.CPyHashTType.to_py_function = "PyLong_FromLongLong"


def main() -> None:
    path = Path(sys.argv.pop(1))
    # Cython's trees live until the end, so collecting only costs time.
    gc.disable()
    describe_integers()
    Main.main(command_line=True)
    widen_files([path], TWINS | ALLOCATORS | {"strftime": "rung_pandas_strftime"})
    text = path.read_text()
    for pattern, replacement in EDITS.items():
        text = re.sub(pattern, replacement, text)
    path.write_text(text)


if __name__ == "__main__":
    main()
