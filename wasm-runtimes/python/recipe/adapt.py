"""Edits CPython's sources, in the current folder, where WASI or 32 bits would show.

An edit that does not match as often as it should fails the build. The functions that the edits
call are declared in hooks.h.
"""

import re
import sys
from pathlib import Path

TOO_LARGE = (
    r'(?=PyErr_SetString\(PyExc_OverflowError,\s+"Python int too large to convert[\s"]+to C '
)

# For each file: a pattern, its replacement, and how many times it occurs.
EDITS = {
    # With one thread nothing can end a wait early, and CPython's stand-ins would spin instead.
    "Python/thread_pthread_stubs.h": [(r"^(?=pthread_cond_(timed)?wait\()", "unused_", 2)],
    # As deep as on Linux.
    "Include/cpython/pystate.h": [(r"defined\(__wasi__\)", "0", 1)],
    "Parser/parser.c": [(r"#ifdef __wasi__", "#if 0", 1)],
    "Python/marshal.c": [(r"defined\(__wasi__\)", "0", 1)],
    # Native `long`, `size_t` and pointers have 8 bytes.
    "Modules/_struct.c": [
        (r"(?<=\{'[ln]',)\s+sizeof.*\}", " 8, 8, nu_longlong, np_longlong}", 2),
        (r"(?<=\{'[LNP]',)\s+sizeof.*\}", " 8, 8, nu_ulonglong, np_ulonglong}", 3),
    ],
    "Modules/arraymodule.c": [
        (r"sizeof\(long\), l_\w+, l_\w+, l_\w+", "8, q_getitem, q_setitem, q_compareitems", 1),
        (
            r"sizeof\(long\), LL_\w+, LL_\w+, LL_\w+",
            "8, QQ_getitem, QQ_setitem, QQ_compareitems",
            1,
        ),
        (r"(?<=intsize = )sizeof\(long\)", "8", 2),
    ],
    "Objects/memoryobject.c": [
        (r"(?<=size = )sizeof\((long|Py_ssize_t|void \*)\)(?=; break)", "8", 3),
        (r"switch \((fmt(\[0\])?)\)(?![^}]*(size = |RETURN))", r"switch (rung_widened(\1))", 5),
    ],
    "Python/bltinmodule.c": [
        (r"long( value;\s+int overflow;\s+value = PyLong_AsLong)", r"long long\1Long", 1),
    ],
    # What 64 bits would have held is noted, or climbs.
    "Objects/longobject.c": [
        (TOO_LARGE + "long)", "rung_too_large(obj), ", 1),
        (TOO_LARGE + '(ssize_t|size_t|unsigned long)")', "rung_too_large(vv), ", 3),
    ],
    "Modules/_decimal/_decimal.c": [
        (r"(?=/\* we want exact results \*/)", 'rung_climb("a huge exponent needs 64 bits");', 2),
    ],
    "Modules/_sre/sre.h": [
        (r"(?<=SRE_MAXREPEAT )\(\(SRE_CODE\)PY_SSIZE_T_MAX\)", "0xFFFFFFFFU", 1)
    ],
    "Modules/_sre/sre.c": [
        (
            r"(?=if \(max > SRE_MAXREPEAT\))",
            "if (min > INT_MAX || (max > INT_MAX && max != SRE_MAXREPEAT))"
            ' rung_climb("so many repeats in a regular expression need 64 bits");',
            2,
        ),
    ],
    # The snapshot's objects are all immortal, and the count that marks them has fewer bits.
    "Python/sysmodule.c": [
        (
            r"(?=return Py_REFCNT\(object\);)",
            'if (_Py_IsImmortal(object)) rung_climb("this reference count needs 64 bits");',
            1,
        ),
    ],
    # A size that 32 bits cannot hold is refused before any allocation.
    "Objects/exceptions.c": [
        (r"(?<=^_PyErr_NoMemory\(PyThreadState \*tstate\)\n\{)", " rung_out_of_memory();", 1),
    ],
    # What a program reads of clocks and entropy goes on record, for a rerun in the VM.
    "Modules/timemodule.c": [
        (r"PyTime_Time\(&t\)", "rung_wall(&t)", 2),
        (r"PyTime_(Monotonic|PerfCounter)\(&t\)", "rung_monotonic(&t)", 4),
        (r"= time\(NULL\)", "= rung_seconds()", 3),
        (r"pysleep\(timeout\)", "rung_sleep(timeout)", 1),
        (r"(?<=define format_time )wcsftime", "rung_wcsftime", 1),
    ],
    "Modules/_datetimemodule.c": [(r"PyTime_Time\(&ts\)", "rung_wall(&ts)", 1)],
    "Modules/posixmodule.c": [
        (r"= _PyOS_URandom\(", "= rung_entropy(", 1),
        # Listing an open folder takes a second descriptor, and WASI has no `dup`.
        (
            r"fd = _Py_dup(\(\S+fd\));",
            r"if ((fd = rung_duplicate_folder\1) < 0) posix_error();",
            2,
        ),
    ],
}


def apply(files: dict[str, list[tuple[str, str, int]]]) -> None:
    for name, edits in files.items():
        path = Path(name)
        text = path.read_text()
        for pattern, replacement, expected in edits:
            text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
            if count != expected:
                sys.exit(f"{name} has {count} matches of {pattern}, and not {expected}")
        path.write_text("#include <hooks.h>\n" + text)


if __name__ == "__main__":
    apply(EDITS)
