// The native modules of all the linked packages, which CPython's c/main.c adds to its built-in ones.
//
// modules.def joins each package's own, and has a MODULE(name, function that creates it) for each.

#include <Python.h>

#define MODULE(name, create) PyObject *create(void);
#include "modules.def"
#undef MODULE

struct _inittab rung_modules[] = {
#define MODULE(name, create) {name, create},
#include "modules.def"
    {NULL},
};
