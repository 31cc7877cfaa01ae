// Lets what stands in for a part of Linux's CPython look like that part.

#include <Python.h>

#include "host.h"

static const char OWN_CODE[] = "/usr/lib/rung/";

// What a built-in function's `__self__` holds. It is never freed.
typedef struct {
    PyMethodDef definition;
    PyObject *function;
} Holder;

static int is_own(PyTracebackObject *link) {
    PyCodeObject *code = PyFrame_GetCode(link->tb_frame);
    PyObject *name = code->co_filename;
    Py_DECREF(code);
    return PyUnicode_IS_ASCII(name) && !strncmp(PyUnicode_DATA(name), OWN_CODE, strlen(OWN_CODE));
}

// A built-in function leaves no frame in a traceback.
static void drop_own_frames(void) {
    PyObject *error = PyErr_GetRaisedException();
    PyObject *first = PyException_GetTraceback(error);
    PyTracebackObject *link = (PyTracebackObject *)first;
    while (link != NULL && is_own(link)) {
        link = link->tb_next;
    }
    PyException_SetTraceback(error, link ? (PyObject *)link : Py_None);
    Py_XDECREF(first);
    PyErr_SetRaisedException(error);
}

static PyObject *call_through(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *names) {
    Holder *holder = PyModule_GetState(self);
    PyObject *result = PyObject_Vectorcall(holder->function, args, count, names);
    if (result == NULL) {
        drop_own_frames();
    }
    return result;
}

PyObject *rung_make_builtin(PyObject *unused, PyObject *args) {
    static PyModuleDef holders = {PyModuleDef_HEAD_INIT, "builtins", .m_size = sizeof(Holder)};
    PyObject *function, *module;
    const char *name, *doc;
    if (!PyArg_ParseTuple(args, "OUss", &function, &module, &name, &doc)) {
        return NULL;
    }
    PyObject *self = PyModule_Create(&holders);
    if (self == NULL || PyModule_AddObjectRef(self, "__name__", module) < 0) {
        return NULL;
    }
    if (!(name = strdup(name)) || !(doc = strdup(doc))) {
        return PyErr_NoMemory();
    }
    Holder *holder = PyModule_GetState(self);
    PyCFunction call = _PyCFunction_CAST(call_through);
    *holder = (Holder){{name, call, METH_FASTCALL | METH_KEYWORDS, doc}, Py_NewRef(function)};
    return PyCFunction_NewEx(&holder->definition, self, module);
}

static PyObject *show_digest(PyObject *self) {
    PyObject *name = PyObject_GetAttrString(self, "name");
    const char *type = Py_TYPE(self)->tp_name;
    PyObject *text = name ? PyUnicode_FromFormat("<%S %s object @ %p>", name, type, self) : NULL;
    Py_XDECREF(name);
    return text;
}

PyObject *rung_rename_digest(PyObject *unused, PyObject *args) {
    PyTypeObject *type;
    PyObject *name;
    if (!PyArg_ParseTuple(args, "O!U", &PyType_Type, &type, &name)) {
        return NULL;
    }
    if (!PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) {
        return PyErr_Format(PyExc_TypeError, "%N is a static type", type);
    }
    PyObject *module = PyUnicode_FromString("_hashlib");
    PyObject *dotted = module ? PyUnicode_FromFormat("%U.%U", module, name) : NULL;
    const char *text = dotted ? PyUnicode_AsUTF8(dotted) : NULL;
    if (text == NULL || PyDict_SetItemString(type->tp_dict, "__module__", module) < 0) {
        return NULL;
    }
    Py_SETREF(((PyHeapTypeObject *)type)->ht_name, Py_NewRef(name));
    Py_SETREF(((PyHeapTypeObject *)type)->ht_qualname, Py_NewRef(name));
    type->tp_name = text;
    type->tp_repr = show_digest;
    PyType_Modified(type);
    Py_RETURN_NONE;
}

PyObject *rung_set_field(PyObject *unused, PyObject *args) {
    PyObject *record, *value;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "O!nO", &PyTuple_Type, &record, &index, &value) ||
        PyTuple_GetItem(record, index) == NULL) {
        return NULL;
    }
    Py_SETREF(((PyTupleObject *)record)->ob_item[index], Py_NewRef(value));
    Py_RETURN_NONE;
}
