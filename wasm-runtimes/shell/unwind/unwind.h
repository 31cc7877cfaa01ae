// Moves the call stack into memory and back, which is what fork and setjmp need of WebAssembly.
//
// binaryen's Asyncify rewrites each function that may be on the stack at that moment, so that it
// can write a record of its locals and return, and later read the record and go on where it was.
#pragma once

#include <rung.h>

// The records of all frames, the innermost first.
struct unwound_stack {
    // The end of the records, and of the room for them. Asyncify's code reads and writes these two.
    char *end;
    char *limit;
    char *start;
    // The top of C's own stack in memory, which holds arrays and whatever has its address taken.
    char *stack_pointer;
    // What __rung_unwind returns.
    long result;
};

// Works on the unwound stack, and may put another in its place. It must make no system call, since
// a signal's handler could then run.
typedef void unwind_action(struct unwound_stack *stack, void *argument);

// Unwinds the stack, calls `action`, and rewinds the stack that this leaves.
long __rung_unwind(unwind_action *action, void *argument);
