// numpy's native modules, which CPython's c/main.c adds to its built-in ones.

#include <Python.h>

#define OTHERS(EACH) \
    EACH(fft, _pocketfft_umath) \
    EACH(linalg, _umath_linalg) \
    EACH(random, _bounded_integers) \
    EACH(random, _common) \
    EACH(random, _generator) \
    EACH(random, _mt19937) \
    EACH(random, _pcg64) \
    EACH(random, _philox) \
    EACH(random, _sfc64) \
    EACH(random, bit_generator) \
    EACH(random, mtrand)
#define DECLARE(package, name) PyObject *PyInit_##name(void);
#define LIST(package, name) {"numpy." #package "." #name, PyInit_##name},

OTHERS(DECLARE)
DECLARE(_core, _multiarray_umath)

extern PyTypeObject PyLongDoubleArrType_Type, PyCLongDoubleArrType_Type;
// c/limits.c
PyObject *rung_new_long_double(PyTypeObject *type, Py_ssize_t items);

static PyObject *create_core(void) {
    PyObject *module = PyInit__multiarray_umath();
    PyLongDoubleArrType_Type.tp_alloc = PyCLongDoubleArrType_Type.tp_alloc = rung_new_long_double;
    return module;
}

struct _inittab rung_modules[] = {
    {"numpy._core._multiarray_umath", create_core},
    OTHERS(LIST){NULL},
};
