// CPython's functions of `Py_ssize_t`, with the width and the errors of x86-64.

#include <Python.h>

long long rung_pandas_as_index(PyObject *number) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) {
        PyErr_SetString(PyExc_OverflowError, "Python int too large to convert to C ssize_t");
    }
    return value;
}

// `size` may be null.
const char *rung_pandas_utf8(PyObject *text, long long *size) {
    Py_ssize_t narrow;
    const char *bytes = PyUnicode_AsUTF8AndSize(text, &narrow);
    if (size != NULL) {
        *size = narrow;
    }
    return bytes;
}
