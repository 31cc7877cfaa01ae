// Gives a segment of the stack to a function that often calls setjmp, whose cost is then the same at
// any depth. The program is linked with --wrap=NAME, which sends each call of NAME to __wrap_NAME.
#pragma once

#include "unwind.h"

#define WORDS_2 words[0], words[1]
#define WORDS_3 WORDS_2, words[2]
#define WORDS_4 WORDS_3, words[3]
#define WORDS_6 WORDS_4, words[4], words[5]

// Takes the function's result, name and parameters, then their count and their names. Pointers are
// declared as `long`, which is the same type in WebAssembly.
#define IN_SEGMENT(result, name, parameters, count, ...)   \
    result __real_##name parameters;                       \
    static long call_##name(void *argument) {              \
        const long *words = argument;                      \
        return __real_##name(WORDS_##count);               \
    }                                                      \
    result __wrap_##name parameters {                      \
        long words[count] = {__VA_ARGS__};                 \
        return __rung_call_in_segment(call_##name, words); \
    }
