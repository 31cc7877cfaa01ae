// Allocates by 64-bit sizes, which `size_t` would cut short.

#include <stdint.h>
#include <stdlib.h>

static size_t narrow(unsigned long long size) {
    if (size > INT32_MAX) {
        rung_climb("a table of 2 GiB or more needs 64 bits");
    }
    return (size_t)size;
}

void *rung_pandas_malloc(unsigned long long size) {
    return malloc(narrow(size));
}

void *rung_pandas_calloc(unsigned long long count, unsigned long long size) {
    return calloc(narrow((unsigned long long)narrow(count) * narrow(size)), 1);
}

void *rung_pandas_realloc(void *block, unsigned long long size) {
    return realloc(block, narrow(size));
}
