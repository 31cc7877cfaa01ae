// The twins that widen.py makes a package call, which ../../link/c/integers.c defines.
//
// It may come before each of a package's files, so it includes only CPython's hooks.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#include <hooks.h>

long long rung_as_long(struct _object *number);
unsigned long long rung_as_unsigned_long(struct _object *number);
int rung_slice(struct _object *slice, long long length, long long *start, long long *stop,
               long long *step, long long *count);

#ifdef __cplusplus
}
#endif
