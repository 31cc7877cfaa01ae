// Arranges memory so that a job writes to few pages of the snapshot. Each costs it a fault and a copy.

#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>

#include "host.h"

// Using an object writes to its reference count, unless it is immortal.
static int immortalise(PyObject *object, void *pending) {
    if (object == NULL || _Py_IsImmortal(object)) {
        return 0;
    }
    Py_SET_REFCNT(object, _Py_IMMORTAL_REFCNT);
    return PyList_Append(pending, object);
}

static int immortalise_members(PyObject *object, PyObject *pending) {
    if (PyCode_Check(object)) {
        PyCodeObject *code = (PyCodeObject *)object;
        return immortalise(code->co_consts, pending) || immortalise(code->co_names, pending) ||
               immortalise(code->co_name, pending) || immortalise(code->co_qualname, pending);
    }
    traverseproc traverse = PyObject_IS_GC(object) ? Py_TYPE(object)->tp_traverse : NULL;
    return traverse && traverse(object, immortalise, pending);
}

// The allocator would hand out the gaps between old objects, each on a page of its own.
static void fill_gaps(void) {
    struct _obmalloc_state *state = PyInterpreterState_Get()->obmalloc;
    for (size_t class = 0; class < NB_SMALL_SIZE_CLASSES; class++) {
        poolp *pools = &state->pools.used[2 * class];
        while (*pools != (*pools)->nextpool && PyObject_Malloc(INDEX2SIZE(class))) {
        }
    }
}

// The module, which is imported only once: a later import would show it to the job.
static PyObject *gc;

int rung_import_collector(void) {
    return (gc = PyImport_ImportModule("gc")) ? 0 : -1;
}

int rung_prepare_snapshot(void) {
    PyGC_Collect();
    PyObject *all = PyObject_CallMethod(gc, "get_objects", NULL);
    PyObject *pending = PyList_New(0);
    int failed = !all || !pending || immortalise_members(all, pending);
    for (Py_ssize_t i = 0; !failed && i < PyList_GET_SIZE(pending); i++) {
        failed = immortalise_members(PyList_GET_ITEM(pending, i), pending);
    }
    Py_XDECREF(all);
    Py_XDECREF(pending);
    // A collection in a job would otherwise write to every object's header.
    failed = failed || !PyObject_CallMethod(gc, "freeze", NULL);
    fill_gaps();
    rung_forget_directory();
    return -failed;
}
