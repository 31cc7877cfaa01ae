// Runs a program that can be unwound, and does the actions that it asks for in between.
//
// No function here may have a frame on C's stack in memory, since they move that stack's pointer.

#include "unwind.h"

#define FROM_ENDS_WAT(name) __attribute__((import_module("ends"), import_name(#name)))

FROM_ENDS_WAT(suspend) void __rung_suspend(struct unwound_stack *stack);
FROM_ENDS_WAT(resume) void __rung_resume(struct unwound_stack *stack);

// What the records keep clear of: the null page below them, and the action's own frames above.
#define MARGIN 4096

extern char __stack_low;

__asm__(".globaltype __stack_pointer, i64");

static struct unwound_stack stack;
static unwind_action *pending_action;
static void *pending_argument;

long __rung_unwind(unwind_action *action, void *argument) {
    char *stack_pointer;
    __asm__ volatile("global.get __stack_pointer\n local.set %0" : "=r"(stack_pointer));
    // The records go into the unused end of C's stack. If they do not fit, Asyncify's code traps.
    stack.start = &__stack_low + MARGIN;
    stack.end = stack.start;
    stack.limit = stack_pointer - MARGIN;
    stack.stack_pointer = stack_pointer;
    stack.result = 0;
    pending_action = action;
    pending_argument = argument;
    __rung_suspend(&stack);
    return stack.result;
}

__attribute__((export_name("rung_main"))) void __rung_enter(void) {
    __rung_main();
}

static void rewind_and_run(void) {
    __asm__ volatile("local.get %0\n global.set __stack_pointer" ::"r"(stack.stack_pointer));
    __rung_resume(&stack);
}

// A program ends by a system call, so it comes back here only when it is unwound.
static _Noreturn void serve(void) {
    for (;;) {
        pending_action(&stack, pending_argument);
        rewind_and_run();
    }
}

void __rung_run(void) {
    __rung_resume(0);
    serve();
}

// The kernel calls this in a new process, whose memory was copied during its parent's action.
void rung_forked(void) {
    rewind_and_run();
    serve();
}
