// Shows Python the sizes that items made of pointers have on x86-64, which are twice their own.
//
// An array of objects keeps them 4 bytes apart, as all C code expects. A record gives each the 8
// bytes that it has in Linux, so its offsets, its size and its pickle are the same there.

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define NPY_TARGET_VERSION NPY_API_VERSION
#include <Python.h>
#include <numpy/ndarraytypes.h>

// How many times larger an item is in Linux.
static int scale_of(const PyArray_Descr *descr) {
    return descr->type_num == NPY_OBJECT || descr->type_num == NPY_VSTRING ? 2 : 1;
}

long long rung_itemsize(const void *type) {
    const PyArray_Descr *descr = type;
    return descr->elsize * scale_of(descr);
}

long long rung_alignment(const void *type) {
    const PyArray_Descr *descr = type;
    return descr->alignment * scale_of(descr);
}

PyObject *rung_get_itemsize(PyObject *descr, void *unused) {
    return PyLong_FromLongLong(rung_itemsize(descr));
}

PyObject *rung_get_alignment(PyObject *descr, void *unused) {
    return PyLong_FromLongLong(rung_alignment(descr));
}

// The array whose memory `array` views, or else `array` itself.
static const PyArrayObject *owner_of(const PyArrayObject *array) {
    extern PyTypeObject PyArray_Type;
    PyObject *base = PyArray_BASE((PyArrayObject *)array);
    if (base == NULL || !PyObject_TypeCheck(base, &PyArray_Type)) {
        return array;
    }
    return owner_of((PyArrayObject *)base);
}

// A view of a record's field steps by the record's size, which is Linux's already.
PyObject *rung_strides(const void *array) {
    int scale = scale_of(PyArray_DESCR(owner_of(array)));
    PyObject *strides = PyTuple_New(PyArray_NDIM(array));
    for (int axis = 0; strides != NULL && axis < PyArray_NDIM(array); axis++) {
        PyObject *stride = PyLong_FromLongLong(PyArray_STRIDE(array, axis) * scale);
        if (stride == NULL) {
            Py_CLEAR(strides);
        } else {
            PyTuple_SET_ITEM(strides, axis, stride);
        }
    }
    return strides;
}

// Called where Python code lays items out by itself: with strides, in a subarray or in a union.
void rung_check_layout(const void *descr) {
    if (scale_of(descr) != 1) {
        rung_climb("a layout of objects by their size needs 64-bit pointers");
    }
}
