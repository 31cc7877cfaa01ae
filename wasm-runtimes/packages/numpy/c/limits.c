// Climbs where numpy on x86-64 would answer differently.

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define NPY_TARGET_VERSION NPY_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>

static const char LONG_DOUBLE[] = "numpy's long double needs x86";

// Called for each new array, views too. So every size and index in numpy fits a `Py_ssize_t`.
void rung_check_array(const void *type, int count, const long long *dimensions) {
    const PyArray_Descr *descr = type;
    if (descr->type_num == NPY_LONGDOUBLE || descr->type_num == NPY_CLONGDOUBLE) {
        rung_climb(LONG_DOUBLE);
    }
    if (descr->type_num == NPY_VOID && descr->flags & NPY_ITEM_HASOBJECT) {
        rung_climb("a record that holds an object needs 64-bit pointers");
    }
    double size = descr->elsize ? descr->elsize : 1;
    for (int i = 0; i < count; i++) {
        size *= dimensions[i] ? dimensions[i] : 1;
    }
    if (size > PY_SSIZE_T_MAX) {
        rung_climb("an array of 2 GiB or more needs 64 bits");
    }
}

PyObject *rung_new_long_double(PyTypeObject *type, Py_ssize_t items) {
    rung_climb(LONG_DOUBLE);
    return PyType_GenericAlloc(type, items);
}

// Whether numpy's own Python code is calling, from a function whose result the order cannot change.
static int is_order_hidden(void) {
    static const char *const indifferent[] = {"_median", "_quantile", "_unique1d", "MaskedArray.sort"};
    static const char library[] = "/usr/local/lib/python3.13/dist-packages/numpy/";
    for (PyFrameObject *frame = PyEval_GetFrame(); frame != NULL;) {
        // Each of these objects is kept alive by its running frame.
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code);
        const char *file = PyUnicode_AsUTF8(code->co_filename);
        if (file == NULL || strncmp(file, library, strlen(library)) != 0) {
            break;
        }
        for (size_t i = 0; i < Py_ARRAY_LENGTH(indifferent); i++) {
            if (PyUnicode_EqualToUTF8(code->co_qualname, indifferent[i])) {
                return 1;
            }
        }
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame);
    }
    return 0;
}

// `what` leaves an order open, and x86's SIMD routines settle it in their own way.
void rung_unordered(const char *what) {
    if (!is_order_hidden()) {
        char reason[128];
        snprintf(reason, sizeof reason, "%s needs x86 for its order", what);
        rung_climb(reason);
    }
}

// Every C++ `throw` starts here. Only a lack of memory is known to get this far.
void *__cxa_allocate_exception(size_t size) {
    rung_climb("an error in numpy's C++ code needs exceptions");
    abort();
}

void __cxa_throw(void *exception, void *type, void *destructor) {
    abort();
}
