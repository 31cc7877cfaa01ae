// Dispositions, and the signals that a process sends to itself.

#include <errno.h>
#include <rung.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ksigaction.h"
#include "syscall.h"

// glibc keeps the two signals below it for its threads.
enum { FIRST_REAL_TIME = 34, FIRST_RESERVED = 32 };

// The signals that have ever had a handler. `posix_spawn` resets them.
static unsigned long handled;

void __get_handler_set(sigset_t *set) {
    memcpy(set, &handled, sizeof handled);
}

int __libc_current_sigrtmin(void) {
    return FIRST_REAL_TIME;
}

int __libc_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    struct k_sigaction given = {0};
    struct k_sigaction found;
    if (action) {
        given.handler = action->sa_handler;
        given.flags = (unsigned)action->sa_flags;
        memcpy(given.mask, &action->sa_mask, sizeof given.mask);
        if (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN) {
            handled |= 1UL << (number - 1);
        }
    }
    int result = syscall(SYS_rt_sigaction, number, action ? &given : NULL, old ? &found : NULL,
                         sizeof given.mask);
    if (result == 0 && old) {
        *old = (struct sigaction){.sa_handler = found.handler, .sa_flags = found.flags};
        memcpy(&old->sa_mask, found.mask, sizeof found.mask);
    }
    return result;
}

int __sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number < 1 || number >= _NSIG || (number >= FIRST_RESERVED && number < FIRST_REAL_TIME)) {
        errno = EINVAL;
        return -1;
    }
    return __libc_sigaction(number, action, old);
}
weak_alias(__sigaction, sigaction);

int raise(int number) {
    return kill(getpid(), number);
}

// A fault of the port could be the cause of either, so Linux decides.
void abort(void) {
    __rung_climb("a program aborts");
}

void __assert_fail(const char *condition, const char *file, int line, const char *function) {
    abort();
}
