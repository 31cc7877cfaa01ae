"""Edits numpy's sources where WASI, or a pointer that is narrower than `npy_intp`, would show.

The functions that the edits call are declared in include/prelude.h.
"""

import re
import sys

from edits import Edit, apply

HEADERS = "_core/include/numpy/"
ARRAYS = "_core/src/multiarray/"
POINTERS = "sizeof(char *)"
GETTERS = '{"itemsize", rung_get_itemsize}, {"alignment", rung_get_alignment},'
QUICK_SUM = r"\1 double sum; if (stride == 8 && rung_sum_block(a, n, &sum)) return sum;"
SIZES = "rung_itemsize(descr), rung_alignment(descr)"

EDITS: dict[str, list[Edit]] = {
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
        (r"Py_ssize_t ret = PyLong_AsSsize_t", "long ret = PyLong_AsLong", 1),
    ],
    ARRAYS + "shape.c": [
        (r"(?=/\* Reallocate space)", "rung_check_array(PyArray_DESCR(self), 1, &newsize);", 1),
    ],
    "linalg/umath_linalg.cpp": [
        (r"NAME<(npy_c?float|fortran_complex)\b.*>", "rung_single_precision", 5),
        (r"\bmalloc(?=\()", "rung_allocate_workspace", 28),
    ],
    "fft/_pocketfft_umath.cpp": [(r"ptrdiff_t(?= const \*steps)", "npy_intp", 2)],
    "_core/src/npymath/npy_math_internal.h": [
        (r"\(size_t\)(?=b <)", "(npy_uintp)", 20),
        # An optimising compiler drops the unused quotient, and with it the quotient's flags.
        (r"^( +)(npy_divmod.?\(a, b, &mod\);)", r"\1RUNG_QUIET_UNLESS_NAN(mod, \2)", 3),
    ],
    # Of two zeros, x86 gives the second. Which that is depends on how the loop is unrolled.
    "_core/src/umath/loops_minmax.dispatch.c": [
        (r"(?<=\(\(A [<>])=(?= B \|\| npy_isnan)", "", 2),
        (r"(?<=define scalar_maxp_[fd]) .*", "(A, B) (A > B || B != B ? A : B)", 2),
        (r"(?<=define scalar_minp_[fd]) .*", "(A, B) (A < B || B != B ? A : B)", 2),
        (r"^#ifndef NPY_DISABLE_OPTIMIZATION(?=\s+// scalar unrolls)", "#if 1", 52),
    ],
    # Fortran's SIGN tells the two zeros apart.
    "linalg/lapack_lite/f2c.c": [(r"\*b >= 0(?= \? x : -x)", "!signbit(*b)", 1)],
    # c/lapack.cpp has others.
    "linalg/lapack_lite/f2c_d_lapack.c": [(r"^(/\*.* int )(?=dlartg_|dgebal_)", r"\1old_", 2)],
    "linalg/lapack_lite/f2c_z_lapack.c": [(r"^(/\*.* int )(?=zgebal_)", r"\1old_", 1)],
}

# Python sees an object take 8 bytes, and a record gives it as many. See c/pointers.c.
OBJECT_SIZES: dict[str, list[Edit]] = {
    ARRAYS + "descriptor.c": [
        (r'\{"(itemsize|alignment)",\s+T_PYSSIZET.*', "", 2),
        (r"(?<=arraydescr_getsets\[\] = \{)", GETTERS, 1),
        (r"(?<=\+[ =])( ?)(conv|newdescr|fld2?_dtype)->elsize", r"\1rung_itemsize(\2)", 8),
        (r"(?<=[=%] )(conv|newdescr)->alignment", r"rung_alignment(\1)", 4),
        (r"(?<=offset, )newdescr->alignment", "rung_alignment(newdescr)", 1),
        (r"self->elsize(?=;\s+if \(self->type_num == NPY_UNICODE)", "rung_itemsize(self)", 1),
        (r"(?=npy_intp items = )", "rung_check_layout(type);", 1),
        (r"(?=_PyArray_LegacyDescr \*new = .*DescrNew\(type\))", "rung_check_layout(type);", 1),
    ],
    ARRAYS + "getset.c": [
        (r"PyArray_IntTupleFromIntp\(.*STRIDES\(self\)\)", "rung_strides(self)", 2),
        (r"(?<=\(long\) )PyArray_ITEMSIZE\(self\)", "rung_itemsize(PyArray_DESCR(self))", 1),
        (r"(?<=Intp\()PyArray_NBYTES", "rung_itemsize(PyArray_DESCR(self)) * PyArray_SIZE", 1),
        (r"(?=PyArray_Dims newstrides)", "rung_check_layout(PyArray_DESCR(self));", 1),
    ],
    ARRAYS + "arrayobject.c": [(r"(?=npy_intp nb, off;)", "rung_check_layout(descr);", 1)],
    ARRAYS + "ctors.c": [
        (r"(?=if \(n != PyTuple_GET_SIZE\(attr)", "rung_check_layout(PyArray_DESCR(ret));", 1),
    ],
    ARRAYS + "hashdescr.c": [(r"descr->elsize, descr->alignment", SIZES, 1)],
    # A shuffle moves the items' bytes, so it needs their real sizes.
    **{
        f"random/{name}.pyx": [
            (r"(?<=stride = )(\w+)\.strides\[(\w+)\]", r"np.PyArray_STRIDE(\1, \2)", count),
            (r"(?<=itemsize = )(\w+)(\.dtype)?\.itemsize", r"np.PyArray_ITEMSIZE(\1)", count),
        ]
        for name, count in [("mtrand", 1), ("_generator", 2)]
    },
}

SPEED: dict[str, list[Edit]] = {
    "_core/src/umath/loops_utils.h": [
        (r"^(DOUBLE_pairwise_sum\([^#]*?BLOCKSIZE\) \{)", QUICK_SUM, 1)
    ],
    # Only an inlined copy of these loops knows the size of an item.
    ARRAYS + "item_selection.c": [(r"static NPY_GCC_OPT_3 inline", "NPY_FINLINE", 3)],
    "_core/src/npysort/quicksort.cpp": [
        (r"(?=#include <cstdlib>)", "#include <introsort.hpp>\n", 1),
        (r"^(quicksort_\(.*\s\{)", r"\1 if (rung::sort<Tag>(start, num)) return 0;", 1),
        (r"^(aquicksort_\(.*\s\{)", r"\1 if (rung::argsort<Tag>(vv, tosort, num)) return 0;", 1),
    ],
    "_core/src/npysort/timsort.cpp": [
        (r"(?=#include <cstdlib>)", "#include <introsort.hpp>\n", 1),
        (
            r"^(atimsort_\(.*\s\{)",
            r"\1 if (rung::stable_argsort<Tag>(v, tosort, num)) return 0;",
            1,
        ),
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


def widen_formats(parts: list[str]) -> list[Edit]:
    return [(re.escape(it), re.sub("%z?d", "%lld", it), parts.count(it)) for it in set(parts)]


def main() -> None:
    formats = {name: widen_formats(parts) for name, parts in MESSAGES.items()}
    for edits in (EDITS, OBJECT_SIZES, SPEED, formats):
        apply(sys.argv[1], edits)


if __name__ == "__main__":
    main()
