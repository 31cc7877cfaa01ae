"""Edits CPython's sources, in the current folder, so that a hash has 64 bits, as on Linux.

CPython takes `Py_hash_t` to be `Py_ssize_t`. These are the places that rest on that. clang's
-Wshorten-64-to-32 lists the implicit ones, and the rest are casts and conversions to `int`.
"""

from adapt import apply

# Aligned as a pointer is, so that no struct gains padding. wasm loads from any address.
PACKED = "__attribute__((aligned(4)))"

EDITS = {
    "Include/pyport.h": [
        (r"(?<=HASH_T )SIZEOF_SIZE_T", "8", 2),
        (r"Py_ssize_t(?= Py_hash_t;)", f"long long {PACKED}", 1),
        (r"size_t(?= Py_uhash_t;)", f"unsigned long long {PACKED}", 1),
    ],
    "Include/cpython/pyhash.h": [
        (r"SIZEOF_VOID_P(?= >= 8)", "SIZEOF_PY_HASH_T", 1),
        (r"\(size_t\)(?=1 << _PyHASH_BITS)", "(Py_uhash_t)", 1),
    ],
    # numpy tells whether an array on these bytes is aligned.
    "Include/cpython/bytesobject.h": [
        (r"(?<=char ob_sval\[1\])", " __attribute__((aligned(8)))", 1),
    ],
    "Include/internal/pycore_pyhash.h": [
        (r"Py_BUILD_ASSERT\(sizeof\(x\) == sizeof\(Py_hash_t\)\);", "", 1),
    ],
    # Probing uses every bit. In a set it decides the order.
    "Objects/dictobject.c": [
        (r"size_t perturb = (\(size_t\))?hash", "Py_uhash_t perturb = hash", 5),
    ],
    "Objects/setobject.c": [(r"size_t perturb", "Py_uhash_t perturb", 3)],
    "Objects/typeobject.c": [
        (r"(?<=PyObject \*func, \*res;\n    )Py_ssize_t h;", "Py_hash_t h;", 1),
        (r"(?<=h = )PyLong_AsSsize_t(?=\(res\))", "PyLong_AsLongLong", 1),
        (r"^(wrap_hashfunc\([^}]*)PyLong_FromSsize_t", r"\1PyLong_FromLongLong", 1),
    ],
    "Python/bltinmodule.c": [
        (r"^(builtin_hash\([^}]*)PyLong_FromSsize_t", r"\1PyLong_FromLongLong", 1),
    ],
    "Python/sysmodule.c": [(r"PyLong_FromSsize_t(?=\(_PyHASH_MODULUS)", "PyLong_FromLongLong", 1)],
    "Modules/_randommodule.c": [
        (r"PyLong_FromSize_t\(\(size_t\)hash\)", "PyLong_FromUnsignedLongLong(hash)", 1),
    ],
    # The modulus 2**61 - 1, and the inverse of 10, in words of nine digits.
    "Modules/_decimal/_decimal.c": [
        (r"(?<=defined\(CONFIG_32\) && _PyHASH_BITS == )31", "61", 1),
        (r"\[2\] = \{147483647UL, 2\}", "[3] = {213693951, 305843009, 2}", 1),
        (r"\[2\] = \{503238553UL, 1\}", "[3] = {292324556, 75258708, 2}", 1),
        (r"0, 10, 2, 2, (?=(inv10_)?p_data)", "0, 19, 3, 3, ", 2),
        (r"(?<=result = )mpd_qget_ssize(?=\(tmp)", "mpd_qget_i64", 1),
    ],
}

if __name__ == "__main__":
    apply(EDITS)
