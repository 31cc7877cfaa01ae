// Creates numpy's core module, with long doubles that climb. recipe/Makefile names the function.

#include <Python.h>

PyObject *PyInit__multiarray_umath(void);
extern PyTypeObject PyLongDoubleArrType_Type, PyCLongDoubleArrType_Type;
// c/limits.c
PyObject *rung_new_long_double(PyTypeObject *type, Py_ssize_t items);

PyObject *rung_create_numpy_core(void) {
    PyObject *module = PyInit__multiarray_umath();
    PyLongDoubleArrType_Type.tp_alloc = PyCLongDoubleArrType_Type.tp_alloc = rung_new_long_double;
    return module;
}
