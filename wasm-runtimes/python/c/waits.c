// Waiting on a condition, in a program that has one thread: nothing can end the wait early.

#include <Python.h>

// CPython's own stand-ins for pthreads, which the recipe takes these two out of.
int pthread_cond_timedwait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex,
                           const struct timespec *restrict deadline) {
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, deadline, NULL);
    return ETIMEDOUT;
}

int pthread_cond_wait(pthread_cond_t *restrict condition, pthread_mutex_t *restrict mutex) {
    for (;;) {
        sleep(3600);
    }
}
