// Errors as Linux gives them: its numbers (see recipe/linux_errno.py), and none that come only
// from wasm's 32-bit sizes or from what WASI lacks.

#include <Python.h>
#include <hooks.h>
#include <wasi/api.h>

#include "host.h"

#undef errno

void rung_climb(const char *reason) {
    if (rung_is_serving) {
        host_climb(reason, strlen(reason));
    }
}

int *rung_errno(void) {
    static const unsigned char numbers[] = {RUNG_LINUX_NUMBERS};
    static int linux_errno;
    if (errno != 0) {
        if (errno == __WASI_ERRNO_NOSYS || errno == __WASI_ERRNO_NOTSUP) {
            rung_climb("a system call needs a Linux kernel");
        }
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

// Whether, since the last exception, a number was too large for 32 bits that fits in 64.
static int needed_64_bits;

void rung_too_large(PyObject *number) {
    needed_64_bits = !PyLong_Check(number) || _PyLong_NumBits(number) <= 64;
}

// The message of an exception that C code raised.
static const char *message_of(PyObject *error) {
    PyObject *args = ((PyBaseExceptionObject *)error)->args;
    if (args == NULL || PyTuple_GET_SIZE(args) != 1) {
        return "";
    }
    PyObject *text = PyTuple_GET_ITEM(args, 0);
    return PyUnicode_CheckExact(text) && PyUnicode_IS_ASCII(text) ? PyUnicode_DATA(text) : "";
}

// Why Linux might not have raised `error`.
static const char *doubt(PyObject *error) {
    static const char size[] = "a size or an index needs 64 bits";
    static const char call[] = "a system call needs a Linux kernel";
    const struct {
        int applies;
        PyObject *type;
        const char *sign, *reason;
    } doubts[] = {
        {needed_64_bits, PyExc_OverflowError, "", size},
        {needed_64_bits, PyExc_IndexError, "index-sized integer", size},
        {needed_64_bits, PyExc_ValueError, "index-sized integer", size},
        {needed_64_bits, PyExc_ValueError, "sys.maxsize", size},
        {needed_64_bits, PyExc_ValueError, "islice", size},
        {1, PyExc_ValueError, "valid range for prec", size},
        {1, PyExc_ValueError, "valid range for Em", size},
        {1, PyExc_OverflowError, "string is too long", size},
        {1, PyExc_OverflowError, "bytes are too long", size},
        {1, PyExc_OverflowError, "bytes is too long", size},
        {1, PyExc_OverflowError, "result is too long", size},
        {1, PyExc_OverflowError, "byte string is too large", size},
        {1, PyExc_OverflowError, "too large to concat", size},
        {1, PyExc_NotImplementedError, "unavailable on this platform", call},
        {1, PyExc_TypeError, "chdir: path should be string, bytes or os.PathLike, not int", call},
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(doubts); i++) {
        if (doubts[i].applies && (PyObject *)Py_TYPE(error) == doubts[i].type &&
            strstr(message_of(error), doubts[i].sign) != NULL) {
            return doubts[i].reason;
        }
    }
    return NULL;
}

int __real_PyTraceBack_Here(PyFrameObject *frame);

// The evaluation loop calls this when an exception reaches Python code, before any handler runs.
// Errors that C code raises and handles by itself never come here.
int __wrap_PyTraceBack_Here(PyFrameObject *frame) {
    const char *reason = doubt(PyThreadState_Get()->current_exception);
    if (reason != NULL) {
        rung_climb(reason);
    }
    needed_64_bits = 0;
    return __real_PyTraceBack_Here(frame);
}
