// A process has one thread, and starting another climbs.

#include <rung.h>

#include "pthread_impl.h"

struct pthread __rung_thread = {
    .self = &__rung_thread,
    .prev = &__rung_thread,
    .next = &__rung_thread,
    // Only mutexes read it, to tell their owner.
    .tid = 1,
    .locale = &libc.global_locale,
    .robust_list.head = &__rung_thread.robust_list.head,
};

int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *),
                   void *argument) {
    __rung_climb("a program starts a thread");
}

void pthread_exit(void *result) {
    __rung_climb("a program ends a thread");
}

int pthread_cancel(pthread_t thread) {
    __rung_climb("a program cancels a thread");
}

int pthread_kill(pthread_t thread, int signal) {
    return raise(signal) == 0 ? 0 : errno;
}

int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    __rung_climb("a program asks to be told of forks");
}

// musl changes a process's user or group in each of its threads.
void __synccall(void (*function)(void *), void *argument) {
    function(argument);
}
