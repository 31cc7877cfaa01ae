// Errors as Linux gives them: its numbers (see recipe/linux_errno.py), and none that come only
// from wasm's 32-bit sizes.

#include <Python.h>
#include <wasi/api.h>

#include "host.h"

#undef errno

int *rung_errno(void) {
    static const unsigned char numbers[] = {RUNG_LINUX_NUMBERS};
    static int linux_errno;
    if (errno != 0) {
        linux_errno = (size_t)errno < sizeof numbers ? numbers[errno] : EINVAL;
        errno = 0;
    }
    return &linux_errno;
}

char *rung_strerror(int number) {
    static char *const messages[] = {RUNG_LINUX_MESSAGES};
    static char unknown[32];
    if ((size_t)number < Py_ARRAY_LENGTH(messages)) {
        return messages[number];
    }
    snprintf(unknown, sizeof unknown, "Unknown error %d", number);
    return unknown;
}

// bzip2 leaves this to whoever builds it without stdio.
void bz_internal_error(int code) {
    abort();
}

static int blames_word_size(PyObject *error) {
    static const char *const signs[] = {
        "to C long",    "to C unsigned long", "to C ssize_t", "to C size_t", "index-sized integer",
        "sys.maxsize",
    };
    if (!Py_IS_TYPE(error, (PyTypeObject *)PyExc_OverflowError) &&
        !Py_IS_TYPE(error, (PyTypeObject *)PyExc_IndexError) &&
        !Py_IS_TYPE(error, (PyTypeObject *)PyExc_ValueError)) {
        return 0;
    }
    PyObject *args = ((PyBaseExceptionObject *)error)->args;
    if (args == NULL || PyTuple_GET_SIZE(args) != 1) {
        return 0;
    }
    PyObject *message = PyTuple_GET_ITEM(args, 0);
    if (!PyUnicode_CheckExact(message) || !PyUnicode_IS_ASCII(message)) {
        return 0;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(signs); i++) {
        if (strstr(PyUnicode_DATA(message), signs[i]) != NULL) {
            return 1;
        }
    }
    return 0;
}

int __real_PyTraceBack_Here(PyFrameObject *frame);

// The evaluation loop calls this when an exception reaches Python code, before any handler runs.
// Errors that C code raises and handles by itself never come here.
int __wrap_PyTraceBack_Here(PyFrameObject *frame) {
    if (blames_word_size(PyThreadState_Get()->current_exception)) {
        static const char reason[] = "a size or an index needs 64 bits";
        host_climb(reason, sizeof reason - 1);
    }
    return __real_PyTraceBack_Here(frame);
}
