// System calls, and the signal handlers that run after them.

#include <errno.h>
#include <rung.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>

#include "syscall.h"

RUNG_KERNEL(syscall)
long kernel_syscall(long number, long a, long b, long c, long d, long e, long f);
RUNG_KERNEL(take_signal) long kernel_take_signal(void *delivery);
RUNG_KERNEL(climb) void kernel_climb(const char *reason, size_t length);

// What the kernel returns for a call that is to be repeated after the handlers.
enum { RESTART = -512 };

struct delivery {
    uintptr_t handler;
    uint64_t flags;
    uint64_t old_mask;
    siginfo_t information;
};

int __rung_errno;

volatile int __rung_signal_word;

volatile int *rung_signal_word(void) {
    return &__rung_signal_word;
}

__attribute__((noinline)) void __rung_take_signals(void) {
    while (__rung_signal_word) {
        struct delivery delivery;
        int number = kernel_take_signal(&delivery);
        if (number == 0) {
            return;
        }
        if (delivery.flags & SA_SIGINFO) {
            ((void (*)(int, siginfo_t *, void *))delivery.handler)(number, &delivery.information,
                                                                   NULL);
        } else {
            ((void (*)(int))delivery.handler)(number);
        }
        long mask = (long)&delivery.old_mask;
        kernel_syscall(SYS_rt_sigprocmask, SIG_SETMASK, mask, 0, sizeof delivery.old_mask, 0, 0);
    }
}

long __rung_syscall(long number, long a, long b, long c, long d, long e, long f) {
    long result;
    do {
        result = kernel_syscall(number, a, b, c, d, e, f);
        if (__rung_signal_word) {
            __rung_take_signals();
        }
    } while (result == RESTART);
    return result;
}

// The macro `syscall` of <unistd.h>.
long __rung_checked_syscall(long number, long a, long b, long c, long d, long e, long f) {
    return __syscall_ret(__rung_syscall(number, a, b, c, d, e, f));
}

void __rung_climb(const char *reason) {
    kernel_climb(reason, strlen(reason));
    __builtin_trap();
}
