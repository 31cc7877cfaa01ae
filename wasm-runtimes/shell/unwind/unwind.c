// Runs a program that can be unwound, and does the actions that it asks for in between.
//
// No function here may have a frame on C's stack in memory, since they move that stack's pointer.

#include "unwind.h"

#define FROM_ENDS_WAT(name) __attribute__((import_module("ends"), import_name(#name)))
#define FOR_ENDS_WAT(name) __attribute__((export_name(#name)))

FROM_ENDS_WAT(suspend) void __rung_suspend(struct unwound_stack *);
FROM_ENDS_WAT(run) long __rung_run_segment(struct unwound_stack *, segment_body *, void *segment);
FROM_ENDS_WAT(resume) void __rung_resume(struct unwound_stack *, segment_body *);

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

static void restore_stack_pointer(void) {
    __asm__ volatile("local.get %0\n global.set __stack_pointer" ::"r"(stack.stack_pointer));
}

FOR_ENDS_WAT(rung_enter) long __rung_enter(segment_body *body, void *segment) {
    return body(segment);
}

FOR_ENDS_WAT(rung_act) bool __rung_act(void *segment) {
    stack.segment = segment;
    bool is_done = pending_action(&stack, pending_argument);
    restore_stack_pointer();
    return is_done;
}

long __rung_call_in_segment(segment_body *body, void *argument) {
    return __rung_run_segment(&stack, body, argument);
}

static long run_main(void *unused) {
    __rung_main();
    __builtin_trap();
}

void __rung_run(void) {
    __rung_run_segment(&stack, run_main, WHOLE_STACK);
}

// The kernel calls this in a new process, whose memory was copied during its parent's action.
void rung_forked(void) {
    restore_stack_pointer();
    __rung_resume(&stack, run_main);
}
