// Stands in for the dynamic linker, so that CPython loads the packages' native modules as on Linux.
//
// modules.def joins each package's own, and has a MODULE(name, function that creates it) for each.

#include <Python.h>
#include <dlfcn.h>

#define MODULE(name, create) PyObject *create(void);
#include "modules.def"
#undef MODULE

static const char SITE[] = "/usr/local/lib/python3.13/dist-packages/";

static struct _inittab linked[] = {
#define MODULE(name, create) {name, create},
#include "modules.def"
#undef MODULE
    {NULL},
};

// Whether `path`, below SITE, is the file of the module `name`, with any suffix.
static int is_file_of(const char *path, const char *name) {
    for (; *name != '\0'; name++, path++) {
        if (*path != (*name == '.' ? '/' : *name)) {
            return 0;
        }
    }
    return *path == '.';
}

void *dlopen(const char *path, int flags) {
    if (strncmp(path, SITE, strlen(SITE)) != 0) {
        return NULL;
    }
    for (struct _inittab *module = linked; module->name != NULL; module++) {
        if (is_file_of(path + strlen(SITE), module->name)) {
            return module;
        }
    }
    return NULL;
}

// CPython asks only for the function that creates the module.
void *dlsym(void *restrict module, const char *restrict symbol) {
    return ((struct _inittab *)module)->initfunc;
}

char *dlerror(void) {
    return "this native module is not linked in";
}

// `_rung_linked`, whose `names` tells rung_wasm which native modules load without a climb.
static PyObject *create_listing(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_rung_linked", .m_size = -1};
    Py_ssize_t count = Py_ARRAY_LENGTH(linked) - 1;
    PyObject *names = PyTuple_New(count);
    for (Py_ssize_t i = 0; names != NULL && i < count; i++) {
        PyObject *name = PyUnicode_FromString(linked[i].name);
        if (name == NULL || PyTuple_SetItem(names, i, name) < 0) {
            Py_CLEAR(names);
        }
    }
    PyObject *module = names == NULL ? NULL : PyModule_Create(&definition);
    if (module == NULL || PyModule_Add(module, "names", names) < 0) {
        return NULL;
    }
    return module;
}

// CPython's c/main.c adds these to its built-in modules.
struct _inittab rung_modules[] = {{"_rung_linked", create_listing}, {NULL}};
