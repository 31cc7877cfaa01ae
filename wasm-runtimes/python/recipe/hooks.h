// What the recipe's edits make CPython and SQLite call. It comes first, so it includes nothing.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct _object;
struct tm;

// c/errors.c
void rung_climb(const char *reason);
void rung_too_large(struct _object *number);

// c/files.c
int rung_duplicate_folder(int fd);

// c/memory.c
void rung_out_of_memory(void);

// c/readings.c
int rung_wall(long long *nanoseconds);
int rung_monotonic(long long *nanoseconds);
long long rung_seconds(void);
int rung_entropy(void *buffer, long size);
int rung_sleep(long long nanoseconds);

// c/strftime.c
__SIZE_TYPE__ rung_wcsftime(__WCHAR_TYPE__ *buffer, __SIZE_TYPE__ size,
                            const __WCHAR_TYPE__ *format, const struct tm *time);

// c/x87.c
long double rung_x87_round(long double value);
long double rung_x87_multiply(long double left, long double right);

// The `struct` format character that has here the size that `format` has on Linux.
static inline char rung_widened(char format) {
    switch (format) {
    case 'l': case 'n': return 'q';
    case 'L': case 'N': case 'P': return 'Q';
    default: return format;
    }
}

#ifdef __cplusplus
}
#endif
