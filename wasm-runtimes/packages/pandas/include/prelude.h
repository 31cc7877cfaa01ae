// What recipe/mend.py and recipe/translate.py make pandas call. It comes before each of its files.
#pragma once

#include <wide.h>

#ifdef __cplusplus
extern "C" {
#endif

// c/allocation.c
__attribute__((malloc)) void *rung_pandas_malloc(unsigned long long size);
__attribute__((malloc)) void *rung_pandas_calloc(unsigned long long count, unsigned long long size);
void *rung_pandas_realloc(void *block, unsigned long long size);

// c/sizes.c
long long rung_pandas_as_index(struct _object *number);
const char *rung_pandas_utf8(struct _object *text, long long *size);

// c/strftime.c
__SIZE_TYPE__ rung_pandas_strftime(char *buffer, __SIZE_TYPE__ size, const char *format,
                                   const struct tm *time);

#ifdef __cplusplus
}
#endif
