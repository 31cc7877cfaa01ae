// Gives a segment of the stack to each function that calls setjmp often: for every arithmetic
// expression, test, call of a shell function and `eval`. Their cost is then the same at any depth.
//
// The linker sends each call of NAME to __wrap_NAME.

#include "unwind.h"

// The Makefile's REWRITE lets any function be called with this type.
typedef long any_function(long, long, long, long, long, long);

struct call {
    any_function *function;
    long arguments[6];
};

static long make_call(void *argument) {
    const struct call *call = argument;
    const long *words = call->arguments;
    return call->function(words[0], words[1], words[2], words[3], words[4], words[5]);
}

// Pointers are declared as `long`, which is the same type in WebAssembly.
#define IN_SEGMENT(result, name, parameters, ...)                          \
    result __real_##name parameters;                                       \
    result __wrap_##name parameters {                                      \
        struct call call = {(any_function *)__real_##name, {__VA_ARGS__}}; \
        return __rung_call_in_segment(make_call, &call);                   \
    }

IN_SEGMENT(long, evalexp, (long text, int flags, long valid), text, flags, valid)
IN_SEGMENT(int, test_command, (int count, long words), count, words)
IN_SEGMENT(int, evalstring, (long text, long file, int flags), text, file, flags)
IN_SEGMENT(int, execute_function,
           (long function, long words, int flags, long closed, int is_async, int is_subshell),
           function, words, flags, closed, is_async, is_subshell)
