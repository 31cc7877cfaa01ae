// The run time of clang's profiling, which LLVM 19 lacks for WASI, and `_counters`, which gives what
// it has counted. It is linked only into an engine that records a profile.

#include <Python.h>

// What clang emits for each function.
struct function {
    uint64_t name_hash, shape_hash;
    ptrdiff_t counters, bitmap;
    void *address, *values;
    uint32_t counter_count;
    uint16_t indirect_calls, other_sites[2];
    uint32_t bitmap_size;
};

struct call {
    const struct function *from;
    uint32_t site;
    uint64_t to, count;
};

enum { ROOM = 1 << 16 };

int __llvm_profile_runtime;
static struct call calls[ROOM];
static struct names {
    const char *bytes;
    Py_ssize_t size;
} names[ROOM];
static size_t name_count, call_count;

extern struct function __start___llvm_prf_data[], __stop___llvm_prf_data[];

void __llvm_profile_register_function(void *unused) {}

void __llvm_profile_register_names_function(const char *bytes, uint64_t size) {
    names[name_count++] = (struct names){bytes, size};
}

void __llvm_profile_instrument_target(uint64_t to, const struct function *from, uint32_t site) {
    for (uint32_t at = ((uintptr_t)from + site * 8191 + to * 131071) * 2654435761u >> 16;; at++) {
        struct call *call = &calls[at % ROOM];
        if (call->from == NULL) {
            if (++call_count == ROOM) {
                abort();
            }
            *call = (struct call){from, site, to};
        }
        if (call->from == from && call->site == site && call->to == to) {
            call->count++;
            return;
        }
    }
}

static void add(PyObject *list, PyObject *item) {
    if (item == NULL || PyList_Append(list, item) < 0) {
        abort();
    }
}

// Gives the lists of names, of functions and of indirect calls. They are never freed.
static PyObject *take(PyObject *module, PyObject *unused) {
    // Building the lists counts too, and would leave a function's counters at odds with each other.
    extern char __start___llvm_prf_cnts[], __stop___llvm_prf_cnts[];
    static struct call calls_then[ROOM];
    size_t size = __stop___llvm_prf_cnts - __start___llvm_prf_cnts;
    char *counters_then = memcpy(malloc(size), __start___llvm_prf_cnts, size);
    memcpy(calls_then, calls, sizeof calls);

    PyObject *texts = PyList_New(0), *functions = PyList_New(0), *indirect = PyList_New(0);
    for (size_t i = 0; i < name_count; i++) {
        add(texts, PyBytes_FromStringAndSize(names[i].bytes, names[i].size));
    }
    for (struct function *it = __start___llvm_prf_data; it < __stop___llvm_prf_data; it++) {
        char *counters = counters_then + ((char *)it + it->counters - __start___llvm_prf_cnts);
        add(functions, Py_BuildValue("KKny#i", it->name_hash, it->shape_hash, (Py_ssize_t)it->address,
                                     counters, (Py_ssize_t)it->counter_count * 8, it->indirect_calls));
    }
    for (struct call *it = calls_then; it < calls_then + ROOM; it++) {
        if (it->from != NULL) {
            add(indirect, Py_BuildValue("KIKK", it->from->name_hash, it->site, it->to, it->count));
        }
    }
    return PyTuple_Pack(3, texts, functions, indirect);
}

static PyObject *create(void) {
    static PyMethodDef methods[] = {{"take", take, METH_NOARGS}, {NULL}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_counters", .m_methods = methods};
    return PyModuleDef_Init(&definition);
}

struct _inittab rung_modules[] = {{"_counters", create}, {NULL}};
