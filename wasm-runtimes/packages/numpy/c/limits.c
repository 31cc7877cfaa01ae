// Climbs where numpy on x86-64 would answer differently.

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define NPY_TARGET_VERSION NPY_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>

// Whether numpy is filling its table of floating-point formats, as it does when it is imported.
static int is_listing_formats(void) {
    for (PyFrameObject *frame = PyEval_GetFrame(); frame != NULL;) {
        // Each of these objects is kept alive by its running frame.
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code);
        if (PyUnicode_EqualToUTF8(code->co_qualname, "_register_known_types")) {
            return 1;
        }
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame);
    }
    return 0;
}

static void climb_for_long_double(void) {
    if (!is_listing_formats()) {
        rung_climb("numpy's long double needs x86");
    }
}

// Called for each new array, views too. So every size and index in numpy fits a `Py_ssize_t`.
void rung_check_array(const void *type, int count, const long long *dimensions) {
    const PyArray_Descr *descr = type;
    if (descr->type_num == NPY_LONGDOUBLE || descr->type_num == NPY_CLONGDOUBLE) {
        climb_for_long_double();
    }
    // In Linux a view of its one field is contiguous.
    if (descr->type_num == NPY_VOID && descr->flags & NPY_ITEM_HASOBJECT && descr->elsize == 8) {
        rung_climb("a record of just one object needs 64-bit pointers");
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
    climb_for_long_double();
    return PyType_GenericAlloc(type, items);
}

// `numpy.linalg` raises no error when it gets no memory: it leaves its results unset.
void *rung_allocate_workspace(size_t size) {
    void *memory = malloc(size);
    if (memory == NULL && size != 0) {
        rung_climb("a large matrix needs lazy memory");
    }
    return memory;
}

// Stands for the loops that `numpy.linalg` never calls, since it works in doubles.
void rung_single_precision(char **operands, const long long *sizes, const long long *steps,
                           void *unused) {
    rung_climb("LAPACK in single precision needs OpenBLAS");
}
