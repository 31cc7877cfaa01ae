// fork and its relatives. The kernel copies the memory that is in use, with the stack unwound into it.

#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "unwind.h"

struct range {
    const char *start;
    size_t length;
};

RUNG_KERNEL(fork) long kernel_fork(const struct range *ranges, size_t count);

extern char __data_end, __heap_base, __stack_high;

// The linker puts every section whose name starts so before the variables. A new instance has the
// constants already.
__attribute__((section(".rodata_end"))) static const char end_of_constants = 1;

static struct range between(const char *start, const char *end) {
    return (struct range){start, end - start};
}

static bool copy_process(struct unwound_stack *stack, void *unused) {
    if (stack->segment != WHOLE_STACK) {
        return false;
    }
    const struct range ranges[] = {
        between(stack->start, stack->end),
        between(stack->stack_pointer, &__stack_high),
        between(&end_of_constants, &__data_end),
        between(&__heap_base, __rung_heap_end()),
    };
    // The child's copy of the result is still 0.
    stack->result = kernel_fork(ranges, sizeof ranges / sizeof *ranges);
    return true;
}

pid_t fork(void) {
    long result = __rung_unwind(copy_process, NULL);
    if (result < 0) {
        errno = -result;
        return -1;
    }
    return result;
}

pid_t _Fork(void) __attribute__((alias("fork")));

// The child has a copy of the memory, as POSIX allows.
pid_t vfork(void) __attribute__((alias("fork")));

// What posix_spawn starts its child with. That child reports through a pipe, and shares no memory.
int __clone(int (*function)(void *), void *child_stack, int flags, void *argument, ...) {
    if (flags != (CLONE_VM | CLONE_VFORK | SIGCHLD)) {
        __rung_climb("a program starts a thread");
    }
    long result = __rung_unwind(copy_process, NULL);
    if (result == 0) {
        _exit(function(argument));
    }
    return result;
}
