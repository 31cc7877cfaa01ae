// Moves the call stack into memory and back, which is what fork and setjmp need of WebAssembly.
//
// binaryen's Asyncify rewrites each function that may be on the stack at that moment, so that it
// can write a record of its locals and return, and later read the record and go on where it was.
#pragma once

#include <rung.h>
#include <stdbool.h>

// The name of the outermost segment.
#define WHOLE_STACK ((void *)0)

// The records of the frames that have been unwound, the innermost first.
struct unwound_stack {
    // The end of the records, and of the room for them. Asyncify's code reads and writes these two.
    char *end;
    char *limit;
    char *start;
    // The top of C's own stack in memory, which holds arrays and whatever has its address taken.
    char *stack_pointer;
    // The segment whose bottom the unwinding has reached.
    void *segment;
    // What __rung_unwind returns.
    long result;
};

// Works on the unwound stack, and may put another in its place. Or it returns false, and is called
// again when the next segment has been unwound too. It must make no system call, since a signal's
// handler could then run.
typedef bool unwind_action(struct unwound_stack *stack, void *argument);

// Unwinds the stack as far as `action` asks, and rewinds the stack that this leaves.
long __rung_unwind(unwind_action *action, void *argument);

typedef long segment_body(void *argument);

// Calls `body` in a segment of its own, so that a setjmp in it unwinds only that. `argument` must be
// an address on C's stack, and also names the segment.
long __rung_call_in_segment(segment_body *body, void *argument);
