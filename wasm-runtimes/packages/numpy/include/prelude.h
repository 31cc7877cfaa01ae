// What recipe/mend.py makes numpy call. It comes before each of its files.
#pragma once

#include <wide.h>

#ifdef __cplusplus
extern "C" {
#endif

// c/flags.c
extern int rung_flags;
#define RUNG_QUIET_UNLESS_NAN(result, statement) \
    int flags = rung_flags; \
    statement rung_flags = result == result ? flags : rung_flags;

// c/limits.c
void rung_check_array(const void *descr, int count, const long long *dimensions);
void *rung_allocate_workspace(__SIZE_TYPE__ size);
void rung_single_precision(char **operands, const long long *sizes, const long long *steps,
                           void *unused);

// c/pointers.c
long long rung_itemsize(const void *descr);
long long rung_alignment(const void *descr);
struct _object *rung_get_itemsize(struct _object *descr, void *unused);
struct _object *rung_get_alignment(struct _object *descr, void *unused);
struct _object *rung_strides(const void *array);
void rung_check_layout(const void *descr);

// c/streams.c
struct _IO_FILE *rung_borrow(int descriptor, const char *mode);

// c/sums.c
int rung_sum_block(const char *start, int count, double *sum);

#ifdef __cplusplus
}
#endif
