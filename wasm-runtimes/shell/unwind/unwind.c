// The two ends of an unwinding: __rung_unwind at the top of the stack, and `drive` at its bottom.
//
// Asyncify knows these two by the imports that they call, and leaves their code alone. Neither may
// have a frame on C's stack in memory.

#include "unwind.h"

#include <stdbool.h>

#define ASYNCIFY(name) __attribute__((import_module("asyncify"), import_name(#name)))

ASYNCIFY(start_unwind) void start_unwind(struct unwound_stack *);
ASYNCIFY(stop_unwind) void stop_unwind(void);
ASYNCIFY(start_rewind) void start_rewind(struct unwound_stack *);
ASYNCIFY(stop_rewind) void stop_rewind(void);

// What the records keep clear of: the null page below them, and the action's own frames above.
#define MARGIN 4096

extern char __stack_low;
void __rung_main(void);

__asm__(".globaltype __stack_pointer, i64");

static struct unwound_stack stack;
static unwind_action *pending_action;
static void *pending_argument;
static bool rewinding;

__attribute__((noinline)) long __rung_unwind(unwind_action *action, void *argument) {
    if (rewinding) {
        stop_rewind();
        rewinding = false;
        return stack.result;
    }
    char *stack_pointer;
    __asm__ volatile("global.get __stack_pointer\n local.set %0" : "=r"(stack_pointer));
    // The records go into the unused end of C's stack. If they do not fit, stop_unwind traps.
    stack.start = &__stack_low + MARGIN;
    stack.end = stack.start;
    stack.limit = stack_pointer - MARGIN;
    stack.stack_pointer = stack_pointer;
    stack.result = 0;
    pending_action = action;
    pending_argument = argument;
    start_unwind(&stack);
    return 0;
}

// Runs the program, which ends by a system call, and so returns here only when it is unwound.
__attribute__((noinline)) static _Noreturn void drive(void) {
    for (;;) {
        if (rewinding) {
            __asm__ volatile("local.get %0\n global.set __stack_pointer" ::"r"(stack.stack_pointer));
            start_rewind(&stack);
        }
        __rung_main();
        stop_unwind();
        rewinding = true;
        pending_action(&stack, pending_argument);
    }
}

void __rung_run(void) {
    drive();
}

// The kernel calls this in a new process, whose memory was copied during its parent's action.
void rung_forked(void) {
    drive();
}
