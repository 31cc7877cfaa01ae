"""Edits SQLite's one source file, in the current folder, where WASI or wasm would show."""

from adapt import apply

LONG_DOUBLE = r"(1\.\d+e[-+]\d+L)"

EDITS = {
    "sqlite3.c": [
        # On WASI it would have no WAL. The index of one is a file that processes map, and here the
        # only process keeps its contents on the heap.
        (r"^# *define SQLITE_OMIT_WAL 1.*", "", 2),
        (r"if\( \w+->hShm>=0 \)(?=\{\s+(pMem = osMmap|osMunmap))", "if( 0 )", 2),
        # That file grows by pages, and wasm's are larger.
        (r"(?<=return )getpagesize\(\)", "4096", 1),
        # It turns floats into text and back with x86's `long double`.
        (rf"\b(rr?) \*= {LONG_DOUBLE}", r"\1 = rung_x87_multiply(\1, \2)", 12),
        (rf"(\brr?(?:<|>=|>\+)){LONG_DOUBLE}", r"\1rung_x87_round(\2)", 7),
    ],
}

if __name__ == "__main__":
    apply(EDITS)
