// The module's two entry points, and `_rung`, through which Python code reaches the host.

#include <Python.h>
#include <signal.h>
#include <sqlite3.h>
#include <wasi/api.h>

#include "host.h"

// More built-in modules, in an engine that is linked with some.
extern struct _inittab rung_modules[] __attribute__((weak));

int rung_is_serving;
static PyObject *serve;

static PyObject *climb(PyObject *module, PyObject *reason) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(reason, &size);
    if (text == NULL) {
        text = "", size = 0;
    }
    host_climb(text, size);
}

static PyObject *report(PyObject *module, PyObject *bytes) {
    char *start;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &start, &size) < 0) {
        return NULL;
    }
    host_report(start, size);
    Py_RETURN_NONE;
}

static PyObject *call(PyObject *module, PyObject *bytes) {
    char *start;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &start, &size) < 0) {
        return NULL;
    }
    size = host_call(start, size);
    if (size < 0) {
        return PyErr_CheckSignals() < 0 ? NULL : Py_None;
    }
    PyObject *answer = PyBytes_FromStringAndSize(NULL, size);
    if (answer != NULL) {
        host_read_request(PyBytes_AS_STRING(answer));
    }
    return answer;
}

static PyObject *cpu_time(PyObject *module, PyObject *unused) {
    return PyLong_FromLongLong(host_read_clock(HOST_PROCESSOR));
}

static PyObject *unrecorded_time(PyObject *module, PyObject *unused) {
    PyTime_t now;
    return PyTime_Time(&now) < 0 ? NULL : PyLong_FromLongLong(now);
}

static PyObject *wait(PyObject *module, PyObject *time) {
    long long nanoseconds = PyLong_AsLongLong(time);
    return PyErr_Occurred() || rung_wait(nanoseconds) < 0 ? NULL : Py_None;
}

// The sandbox's variables, each ended by a NUL. The C library's copy dates from the snapshot.
static PyObject *environment(PyObject *module, PyObject *unused) {
    __wasi_size_t count, size;
    if (__wasi_environ_sizes_get(&count, &size) != 0) {
        return PyErr_NoMemory();
    }
    PyObject *block = PyBytes_FromStringAndSize(NULL, size);
    uint8_t **starts = PyMem_Calloc(count + 1, sizeof *starts);
    if (!block || !starts || __wasi_environ_get(starts, (uint8_t *)PyBytes_AS_STRING(block)) != 0) {
        Py_CLEAR(block);
        PyErr_NoMemory();
    }
    PyMem_Free(starts);
    return block;
}

static PyObject *prepare_snapshot(PyObject *module, PyObject *unused) {
    return rung_prepare_snapshot() < 0 ? NULL : Py_None;
}

static PyObject *reseed_sqlite(PyObject *module, PyObject *unused) {
    sqlite3_randomness(0, NULL);
    Py_RETURN_NONE;
}

static PyObject *create_module(void) {
    static PyMethodDef methods[] = {
        {"climb", climb, METH_O},
        {"climb_for_memory", rung_climb_for_memory, METH_O},
        {"report", report, METH_O},
        {"call", call, METH_O},
        {"cpu_time", cpu_time, METH_NOARGS},
        {"unrecorded_time", unrecorded_time, METH_NOARGS},
        {"wait", wait, METH_O},
        {"environment", environment, METH_NOARGS},
        {"prepare_snapshot", prepare_snapshot, METH_NOARGS},
        {"make_builtin", rung_make_builtin, METH_VARARGS},
        {"rename_digest", rung_rename_digest, METH_VARARGS},
        {"set_field", rung_set_field, METH_VARARGS},
        {"reseed_sqlite", reseed_sqlite, METH_NOARGS},
        {NULL},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_rung", .m_methods = methods};
    return PyModuleDef_Init(&definition);
}

static _Noreturn void fail(void) {
    PyErr_Print();
    abort();
}

// Runs once, at set-up. Memory is snapshotted when it returns.
__attribute__((export_name("rung_initialize"))) void rung_initialize(void) {
    PyImport_AppendInittab("_rung", create_module);
    if (rung_modules != NULL) {
        PyImport_ExtendInittab(rung_modules);
    }

    PyConfig config;
    PyConfig_InitPythonConfig(&config);
    // `site` imports `os`, which must not happen before `posix` has been completed.
    config.site_import = 0;
    // As in the VM, so that a set of strings keeps its order across a climb.
    config.use_hash_seed = 1;
    config.hash_seed = 1;
    config.module_search_paths_set = 1;
    PyWideStringList_Append(&config.module_search_paths, L"/usr/lib/python3.13");
    PyWideStringList_Append(&config.module_search_paths, L"/usr/lib/rung");
    PyConfig_SetString(&config, &config.home, L"/usr");
    PyConfig_SetString(&config, &config.executable, L"/usr/bin/python3");
    PyStatus status = Py_InitializeFromConfig(&config);
    if (PyStatus_Exception(status)) {
        Py_ExitStatusException(status);
    }
    PyConfig_Clear(&config);

    PyObject *boot = PyImport_ImportModule("rung_wasm.boot");
    if (!boot || rung_import_collector() < 0 ||
        !(serve = PyObject_CallMethod(boot, "prepare", NULL)) || rung_prepare_snapshot() < 0) {
        fail();
    }
    rung_prepare_interrupts();
    rung_is_serving = 1;
}

// Serves one request of `size` bytes, and gives the exit status.
__attribute__((export_name("rung_run"))) int rung_run(size_t size) {
    PyObject *request = PyBytes_FromStringAndSize(NULL, size);
    if (request == NULL) {
        fail();
    }
    host_read_request(PyBytes_AS_STRING(request));
    rung_forget_interrupt();
    PyObject *status = PyObject_CallOneArg(serve, request);
    Py_DECREF(request);
    if (status == NULL && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        return 128 + SIGINT;
    }
    if (status == NULL) {
        fail();
    }
    return PyLong_AsLong(status);
}
