# The twins, with 64-bit sizes, of the functions of CPython that write to a `Py_ssize_t`.

cdef extern from "prelude.h":
    const char* PyUnicode_AsUTF8AndSize "rung_pandas_utf8"(object text, Py_hash_t* size) except NULL

    int PySlice_GetIndicesEx "rung_slice"(
        object slice,
        Py_hash_t length,
        Py_hash_t* start,
        Py_hash_t* stop,
        Py_hash_t* step,
        Py_hash_t* count,
    ) except -1
