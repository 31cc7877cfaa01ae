"""Edits CPython's evaluation loop, in the current folder, where wasm makes it slow."""

from adapt import apply

RESUME = "{ stack_pointer = _PyFrame_GetStackPointer(frame); DISPATCH(); }"
START = "if (_Py_EnterRecursivePy(tstate)) { goto exit_unwind; } next_instr = frame->instr_ptr; "

# A loop in wasm has one entrance. This one has four, so clang wraps it in more loops, each with a
# switch and a check of the epoch, and every Python call goes round them. With these edits the only
# entrance is the switch on the opcode, which has two more cases than bytecode can name. Their
# numbers are volatile, or else clang would make the old jumps again.
EDITS = {
    "Python/ceval_macros.h": [(r"goto start_frame;", START + RESUME, 1)],
    "Python/generated_cases.c.h": [
        (r"goto start_frame;", START + RESUME, 1),
        (r"goto resume_frame;", RESUME, 3),
    ],
    "Python/ceval.c": [
        (
            r"uint8_t opcode;(?= +/\* Current opcode \*/)",
            "static volatile int unwinding = 256, throwing = 257; int opcode;",
            1,
        ),
        (r"^( {8}| {12})goto exit_unwind;", r"\1{ opcode = unwinding; DISPATCH_GOTO(); }", 4),
        (r"^ {8}goto resume_with_error;", "{ opcode = throwing; DISPATCH_GOTO(); }", 1),
        (
            r'(?=^#include "generated_cases.c.h")',
            "case 256: goto exit_unwind; case 257: goto resume_with_error;\n",
            1,
        ),
    ],
    # Only a native module could ask to hear of each object's end. tracemalloc does not.
    "Include/internal/pycore_object.h": [
        (r"(?=tracer->tracer_func != NULL)", "(operation) == PyRefTracer_CREATE && ", 1),
    ],
}

if __name__ == "__main__":
    apply(EDITS)
