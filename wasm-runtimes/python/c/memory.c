// Climbs when memory runs out, before any caller can turn that into an error of its own. Linux may
// well have room: it counts only the pages that are written, gives freed ones back, moves a growing
// block without a copy, and has 64-bit sizes. If it has none, it kills the job, and raises nothing.

#include <Python.h>
#include <hooks.h>

#include "host.h"

static int may_climb;

PyObject *rung_climb_for_memory(PyObject *module, PyObject *is_allowed) {
    may_climb = Py_IsTrue(is_allowed);
    Py_RETURN_NONE;
}

__attribute__((cold, noinline)) void rung_out_of_memory(void) {
    if (may_climb) {
        // src/host/climb.rs reads the need before the separator.
        rung_climb("memory\037more memory than wasm has room for needs Linux");
    }
}

static inline void *checked(void *block) {
    if (block == NULL) {
        rung_out_of_memory();
    }
    return block;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
int __real_posix_memalign(void **block, size_t alignment, size_t size);

void *__wrap_malloc(size_t size) {
    return checked(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size) {
    return checked(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size) {
    return checked(__real_realloc(block, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return checked(__real_aligned_alloc(alignment, size));
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    int error = __real_posix_memalign(block, alignment, size);
    if (error != 0) {
        rung_out_of_memory();
    }
    return error;
}
