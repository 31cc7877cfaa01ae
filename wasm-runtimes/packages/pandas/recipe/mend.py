"""Expands and edits pandas' sources, in the folder argv[1], where 32-bit sizes would show.

No edit adds or removes a line of Cython, since tracebacks give their numbers.
"""

import re
import sys
from pathlib import Path

from Cython import Tempita  # type: ignore[import-not-found]
from edits import apply
from widen import widen_files

HEADERS = "include/pandas/"
ROWS = r"size_t(?= nrows| line_limit)"

EDITS = {
    # These functions of CPython write to a `Py_ssize_t`. include/wide_api.pxd has their twins.
    "internals.pyx": [(r"cpython\.slice", "wide_api", 1)],
    "tslibs/util.pxd": [(r"cpython\.unicode", "wide_api", 1)],
    # `read_csv` takes any number of rows.
    "parsers.pyx": [(ROWS, "uint64_t", 3)],
    "src/parser/tokenizer.c": [(ROWS, "uint64_t", 4)],
    HEADERS + "parser/tokenizer.h": [(ROWS, "uint64_t", 2)],
    HEADERS + "parser/pd_parser.h": [(r"(?<=rows\)\(parser_t \*, )size_t", "uint64_t", 2)],
    # An object takes 4 bytes of an array in C, and Linux's 8 in what numpy tells Python.
    "arrays.pyx": [(r"cnp\.PyArray_NBYTES(\(.*\))", r"(<object>\1).nbytes", 1)],
    # An index's `memory_usage` counts the pointers of its hash table.
    "hashtable_class_helper.pxi": [
        (r"(3 \* |buckets \* \()sizeof\(\w+ ?\*\)", r"\1sizeof(uint64_t)", 16),
    ],
    # The size of a large table must not wrap.
    HEADERS + "vendored/klib/khash.h": [(r"(?=sizeof\(kh(key|val)_t\))", "(uint64_t)", 4)],
    # See include/multiply.h.
    "src/vendored/numpy/datetime/np_datetime.c": [
        (r"__builtin_mul_overflow", "rung_pandas_multiply", 2),
    ],
    # Each module has these functions, which pass on the sizes of tables.
    HEADERS + "vendored/klib/khash_python.h": [
        (r"^(?=void \*?traced_)", "static inline ", 4),
        (r"size_t(?= size\))", "uint64_t", 3),
    ],
}

# The files that allocate by the number of rows, apart from those that Cython writes.
ALLOCATING = [
    "src/parser/tokenizer.c",
    HEADERS + "skiplist.h",
    HEADERS + "vendored/klib/khash_python.h",
]
ALLOCATORS = {name: f"rung_pandas_{name}" for name in ("calloc", "malloc", "realloc")}


def main() -> None:
    folder = Path(sys.argv[1])
    for template in folder.glob("*.pxi.in"):
        template.with_suffix("").write_text(Tempita.sub(template.read_text()))
    apply(folder, EDITS)
    widen_files((folder / name for name in ALLOCATING), ALLOCATORS)
    # pandas counts, multiplies and takes arguments in `Py_ssize_t`. Cython's `Py_hash_t` has the
    # same rank, and here the 64 bits of Linux. translate.py gives it the same conversions.
    for path in folder.rglob("*"):
        if path.suffix in (".pxd", ".pxi", ".pyx"):
            path.write_text(re.sub(r"\bPy_ssize_t\b", "Py_hash_t", path.read_text()))


if __name__ == "__main__":
    main()
