"""Edits numpy's sources where WASI, or a pointer that is narrower than `npy_intp`, would show.

An edit that does not match as often as it should fails the build. The functions that the edits
call are declared in include/prelude.h.
"""

import re
import sys
from pathlib import Path

HEADERS = "_core/include/numpy/"
ARRAYS = "_core/src/multiarray/"
POINTERS = "sizeof(char *)"

# For each file: a pattern, its replacement, and how many times it occurs.
EDITS = {
    HEADERS + "npy_cpu.h": [(r"defined\(__EMSCRIPTEN__\)", "defined(__wasm__)", 1)],
    HEADERS + "npy_common.h": [
        (r"Py_ssize_t(?= npy_intp;)", "long", 1),
        (r"size_t(?= npy_uintp;)", "unsigned long", 1),
        (r'(?<=OFF_T_PYFMT )"l"', '"L"', 2),
    ],
    # WASI has no `dup`, so the stream borrows the descriptor.
    HEADERS + "npy_3kcompat.h": [
        (r'PyObject_CallMethod\(os, "dup", "i", fd\)', "PyLong_FromLong(fd)", 1),
        (r"= fdopen\(", "= rung_borrow(", 1),
    ],
    # An iterator keeps sizes and pointers in one block. Each array in it gets 8 bytes an item, of
    # which an array of pointers uses the first half. A flat index is kept among the pointers.
    ARRAYS + "nditer_impl.h": [(r"Py_intptr_t", "npy_intp", 3)],
    ARRAYS + "nditer_constr.c": [(r"(?<=op_dataptr, )NPY_SIZEOF_INTP", POINTERS, 2)],
    ARRAYS + "nditer_templ.c": [(r"NPY_SIZEOF_INTP", POINTERS, 5)],
    ARRAYS + "nditer_api.c": [(r"(?<=return \(npy_intp\*\))(NAD_PTRS.*nop)", r"(\1)", 1)],
    ARRAYS + "nditer_pywrap.c": [
        (r"\*(?=NpyIter_GetIndexPtr)", "*(Py_ssize_t *)", 1),
        (r'"nn"', '"LL"', 1),
        (r"Py_ssize_t(?= istart = 0)", "npy_intp", 2),
    ],
    # numpy takes these types to be one.
    ARRAYS + "alloc.h": [(r"(PyDataMem_User.*)npy_uintp", r"\1size_t", 2)],
    ARRAYS + "array_method.c": [(r"Py_ssize_t(?= length = -1| subloopsize)", "npy_intp", 2)],
    ARRAYS + "buffer.c": [(r"(?<=shape = \()npy_intp", "Py_ssize_t", 1)],
    ARRAYS + "hashdescr.c": [(r"cccii", "ccLLL", 1)],
    ARRAYS + "textreading/readtext.c": [(r"Py_ssize_t(?= (skiplines|max_rows) =)", "npy_intp", 2)],
    # wasm checks a function's type at each indirect call.
    ARRAYS + "array_converter.c": [(r"(get_scalar_input\(.*self)", r"\1, void *unused", 1)],
    ARRAYS + "scalartypes.c": [(r'"w", length', '"w", (long)length', 1)],
    ARRAYS + "ctors.c": [
        (r"(?=^    nbytes = descr->elsize;)", "    rung_check_array(descr, nd, dims);\n", 1),
        (r"(?=raise_memory_error\(fa->nd)", 'rung_climb("a large array needs lazy memory");', 1),
    ],
    ARRAYS + "multiarraymodule.c": [
        (r'"(?=_multiarray_umath",)', '"numpy._core.', 1),
        (r"Py_ssize_t ret = PyLong_AsSsize_t", "long ret = PyLong_AsLong", 1),
    ],
    "linalg/umath_linalg.cpp": [(r'"(?=_umath_linalg")', '"numpy.linalg.', 1)],
    "fft/_pocketfft_umath.cpp": [
        (r'"_multiarray_umath"', '"numpy.fft._pocketfft_umath"', 1),
        (r"ptrdiff_t(?= const \*steps)", "npy_intp", 2),
    ],
    "_core/src/npymath/npy_math_internal.h": [
        (r"\(size_t\)(?=b <)", "(npy_uintp)", 20),
        # An optimising compiler drops the unused quotient, and with it the quotient's flags.
        (r"^( +)(npy_divmod.?\(a, b, &mod\);)", r"\1RUNG_QUIET_UNLESS_NAN(mod, \2)", 3),
    ],
    # Of two zeros, x86 gives the second.
    "_core/src/umath/loops_minmax.dispatch.c": [(r"(?<=\(\(A [<>])=(?= B \|\| npy_isnan)", "", 2)],
    # Fortran's SIGN tells the two zeros apart.
    "linalg/lapack_lite/f2c.c": [(r"\*b >= 0(?= \? x : -x)", "!signbit(*b)", 1)],
    # c/lapack.cpp has others.
    "linalg/lapack_lite/f2c_d_lapack.c": [(r"^(/\*.* int )(?=dlartg_|dgebal_)", r"\1old_", 2)],
    "linalg/lapack_lite/f2c_z_lapack.c": [(r"^(/\*.* int )(?=zgebal_)", r"\1old_", 1)],
    # Where x86 would take a SIMD routine, whose order is its own.
    "_core/src/npysort/quicksort.cpp": [
        (r"(?=#include <cstdlib>)", "#include <argsort.hpp>\n", 1),
        (r"(bool aquicksort_dispatch.*\s+\{)", r"\1 return rung_argsort(start, arg, num);", 1),
    ],
    "_core/src/npysort/selection.cpp": [
        (r"(bool quickselect_dispatch.*\s+\{)", r'\1 rung_unordered("partition");', 1),
        (r"(bool argquickselect_dispatch.*\s+\{)", r'\1 rung_unordered("argpartition");', 1),
    ],
}

# Parts of messages that print a 64-bit number by a narrower format, which only x86-64 forgives.
MESSAGES = {
    ARRAYS + "common.c": ["length %zd is too large"] * 2,
    ARRAYS + "convert_datatype.c": ["length %zd is too large"],
    ARRAYS + "descriptor.c": ["field alignment %d", "requires %d bytes", "alignment of %d bytes"],
    ARRAYS + "item_selection.c": ["(%zd,) (%zd,)", "(=%zd) out of bounds (%zd)", "item %zd type"],
    ARRAYS + "multiarraymodule.c": ['"size %d and', 'has size %d"'],
    ARRAYS + "shape.c": ["array of size %zd"],
    ARRAYS + "textreading/rows.c": ["max_rows=%zd"],
    "_core/src/umath/loops.c": ["argument %d of"],
    "_core/src/umath/string_ufuncs.cpp": ["length %zd is too large"],
    "_core/src/umath/ufunc_object.c": ["size %zd is different", "from %zd)"],
    "linalg/umath_linalg.cpp": ["m=%zd and n=%zd, so p must be %zd, but got p=%zd"],
}


def main() -> None:
    for name, parts in MESSAGES.items():
        for part in set(parts):
            edit = re.escape(part), re.sub("%z?d", "%lld", part), parts.count(part)
            EDITS.setdefault(name, []).append(edit)
    faults = []
    for name, edits in EDITS.items():
        path = Path(sys.argv[1], name)
        text = path.read_text()
        for pattern, replacement, expected in edits:
            text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
            if count != expected:
                faults.append(f"{name} has {count} matches of {pattern}, and not {expected}")
        path.write_text(text)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
