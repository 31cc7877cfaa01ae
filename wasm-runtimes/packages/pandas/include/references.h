// Makes a call of each release of a reference, in the files that Cython writes.
//
// Most of them are on the paths of errors. Inline, they would be much of the code to compile.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#undef Py_DECREF
#undef Py_XDECREF
#define Py_DECREF(object) Py_DecRef((PyObject *)(object))
#define Py_XDECREF(object) Py_DecRef((PyObject *)(object))
