// glibc's `strftime` for a Period, by way of the one that CPython has here.

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

// Each byte stands for itself as a wide character, so text in UTF-8 passes through.
size_t rung_pandas_strftime(char *buffer, size_t size, const char *format, const struct tm *time) {
    size_t length = strlen(format);
    wchar_t *wide_format = rung_pandas_calloc(length + 1 + size, sizeof(wchar_t));
    wchar_t *wide_buffer = wide_format + length + 1;
    for (size_t i = 0; i < length; i++) {
        wide_format[i] = (unsigned char)format[i];
    }
    // pandas leaves the zone unset.
    struct tm local = *time;
    local.tm_zone = NULL;
    local.tm_gmtoff = 0;

    size_t used = rung_wcsftime(wide_buffer, size, wide_format, &local);
    if (used == 0 && wide_buffer[0] != 0) {
        rung_climb("so long a text for a Period needs Linux's C library");
    }
    for (size_t i = 0; i <= used; i++) {
        buffer[i] = (char)wide_buffer[i];
    }
    free(wide_format);
    return used;
}
