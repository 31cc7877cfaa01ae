// POSIX timers that send a signal. A `timer_t` is the kernel's number.

#include <rung.h>
#include <signal.h>
#include <time.h>

#include "syscall.h"

int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
    if (event && event->sigev_notify == SIGEV_THREAD) {
        __rung_climb("a program starts a thread");
    }
    int number;
    if (syscall(SYS_timer_create, clock, event, &number) < 0) {
        return -1;
    }
    *timer = (timer_t)(long)number;
    return 0;
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *value,
                  struct itimerspec *old) {
    return syscall(SYS_timer_settime, timer, flags, value, old);
}

int timer_gettime(timer_t timer, struct itimerspec *value) {
    return syscall(SYS_timer_gettime, timer, value);
}

int timer_delete(timer_t timer) {
    return syscall(SYS_timer_delete, timer);
}
