// Waiting, in a program that has one thread: only an interrupt can end a wait early.

#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_ceval.h>
#include <internal/pycore_runtime.h>

#include "host.h"

enum { SECOND = 1000000000 };

// The host interrupts by doing what CPython's signal handler would: it sets these bits in these
// words. The linker exports the table's address.
uintptr_t rung_interrupt_words[6];

void rung_prepare_interrupts(void) {
    const uintptr_t pairs[] = {
        (uintptr_t)&_PyRuntime.signals.handlers[SIGINT].tripped, 1,
        (uintptr_t)&_PyRuntime.signals.is_tripped, 1,
        (uintptr_t)&_PyRuntime.main_tstate->eval_breaker, _PY_SIGNALS_PENDING_BIT,
    };
    memcpy(rung_interrupt_words, pairs, sizeof pairs);
}

void rung_forget_interrupt(void) {
    if (_PyRuntime.signals.handlers[SIGINT].tripped) {
        _PyRuntime.signals.handlers[SIGINT].tripped = 0;
    }
}

int rung_wait(int64_t nanoseconds) {
    while ((nanoseconds = host_wait(nanoseconds)) > 0) {
        if (PyErr_CheckSignals() < 0) {
            return -1;
        }
    }
    return 0;
}

// CPython's own stand-ins for pthreads, which the recipe takes these two out of. After an interrupt
// they give a spurious wake-up, which is how a lock hears of a signal.
int pthread_cond_timedwait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict deadline) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t seconds = Py_MIN(deadline->tv_sec - now.tv_sec, INT32_MAX);
    int64_t left = seconds * SECOND + deadline->tv_nsec - now.tv_nsec;
    return left > 0 && host_wait(left) > 0 ? 0 : ETIMEDOUT;
}

int pthread_cond_wait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex) {
    host_wait((int64_t)INT32_MAX * SECOND);
    return 0;
}
