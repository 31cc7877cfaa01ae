// CPython's functions of `long` and `Py_ssize_t`, with the width and the errors of x86-64.

#include <Python.h>
#include <wide.h>

long long rung_as_long(PyObject *number) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) {
        PyErr_SetString(PyExc_OverflowError, "Python int too large to convert to C long");
    }
    return value;
}

unsigned long long rung_as_unsigned_long(PyObject *number) {
    unsigned long long value = PyLong_AsUnsignedLongLong(number);
    if (value == ULLONG_MAX && PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_SetString(PyExc_OverflowError,
                        _PyLong_Sign(number) < 0
                            ? "can't convert negative value to unsigned int"
                            : "Python int too large to convert to C unsigned long");
    }
    return value;
}

// No array here is too long for the narrow one.
int rung_slice(PyObject *slice, long long length, long long *start, long long *stop,
               long long *step, long long *count) {
    Py_ssize_t first, last, stride;
    if (PySlice_Unpack(slice, &first, &last, &stride) < 0) {
        return -1;
    }
    *count = PySlice_AdjustIndices(length, &first, &last, stride);
    *start = first, *stop = last, *step = stride;
    return 0;
}
