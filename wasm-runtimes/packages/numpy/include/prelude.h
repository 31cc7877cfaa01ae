// What recipe/mend.py and recipe/widen.py make numpy call. It comes before each of its files.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include <hooks.h>

// c/flags.c
extern int rung_flags;
#define RUNG_QUIET_UNLESS_NAN(result, statement) \
    int flags = rung_flags; \
    statement rung_flags = result == result ? flags : rung_flags;

// c/integers.c
long long rung_as_long(struct _object *number);
unsigned long long rung_as_unsigned_long(struct _object *number);
int rung_slice(struct _object *slice, long long length, long long *start, long long *stop,
               long long *step, long long *count);

// c/streams.c
struct _IO_FILE *rung_borrow(int descriptor, const char *mode);

// c/limits.c
void rung_check_array(const void *descr, int count, const long long *dimensions);
void rung_unordered(const char *what);

#ifdef __cplusplus
}
#endif
