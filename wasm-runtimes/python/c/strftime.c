// Formats a time as glibc does in the C locale. WASI's C library pads years, lacks several
// conversions, and gives nothing at all for a format that it does not know.

#include <ctype.h>
#include <hooks.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <wchar.h>

enum { LONGEST = 128 };

// A numeric conversion's value, least width and usual padding. The width is zero for any other.
struct number {
    long long value;
    int width;
    char padding;
};

// The local zone is UTC, for which glibc makes up a summer time when it is asked for one.
time_t __real_mktime(struct tm *time);
time_t __wrap_mktime(struct tm *time) {
    if (time->tm_isdst > 0) {
        rung_climb("summer time needs Linux's C library");
    }
    return __real_mktime(time);
}

struct tm *__real_gmtime_r(const time_t *seconds, struct tm *time);
struct tm *__wrap_gmtime_r(const time_t *seconds, struct tm *time) {
    struct tm *result = __real_gmtime_r(seconds, time);
    time->tm_zone = "GMT";
    return result;
}

static long long from_library(const char *format, const struct tm *time) {
    char digits[LONGEST] = "";
    long long value = 0;
    strftime(digits, sizeof digits, format, time);
    sscanf(digits, "%lld", &value);
    return value;
}

static struct number numeric(wchar_t conversion, const struct tm *time) {
    long long year = time->tm_year + 1900LL;
    int hour = (time->tm_hour + 11) % 12 + 1;
    switch (conversion) {
    case 'C': return (struct number){year / 100 - (year % 100 < 0), 1, '0'};
    case 'd': return (struct number){time->tm_mday, 2, '0'};
    case 'e': return (struct number){time->tm_mday, 2, ' '};
    case 'G': return (struct number){from_library("%G", time), 1, '0'};
    case 'g': return (struct number){(from_library("%G", time) % 100 + 100) % 100, 2, '0'};
    case 'H': return (struct number){time->tm_hour, 2, '0'};
    case 'I': return (struct number){hour, 2, '0'};
    case 'j': return (struct number){time->tm_yday + 1, 3, '0'};
    case 'k': return (struct number){time->tm_hour, 2, ' '};
    case 'l': return (struct number){hour, 2, ' '};
    case 'M': return (struct number){time->tm_min, 2, '0'};
    case 'm': return (struct number){time->tm_mon + 1, 2, '0'};
    case 'S': return (struct number){time->tm_sec, 2, '0'};
    case 's': return (struct number){mktime(&(struct tm[]){*time}[0]), 1, ' '};
    case 'U': return (struct number){from_library("%U", time), 2, '0'};
    case 'u': return (struct number){(time->tm_wday + 6) % 7 + 1, 1, '0'};
    case 'V': return (struct number){from_library("%V", time), 2, '0'};
    case 'W': return (struct number){from_library("%W", time), 2, '0'};
    case 'w': return (struct number){time->tm_wday, 1, '0'};
    case 'Y': return (struct number){year, 1, '0'};
    case 'y': return (struct number){(year % 100 + 100) % 100, 2, '0'};
    default: return (struct number){0, 0, 0};
    }
}

// The format that a conversion is short for.
static const wchar_t *expansion(wchar_t conversion) {
    switch (conversion) {
    case 'c': return L"%a %b %e %H:%M:%S %Y";
    case 'D': case 'x': return L"%m/%d/%y";
    case 'F': return L"%Y-%m-%d";
    case 'R': return L"%H:%M";
    case 'r': return L"%I:%M:%S %p";
    case 'T': case 'X': return L"%H:%M:%S";
    default: return NULL;
    }
}

// Writes a conversion that is not a number, and gives whether it is one that glibc knows.
static int textual(char *text, wchar_t conversion, const struct tm *time) {
    long minutes = time->tm_gmtoff / 60;
    switch (conversion) {
    case 'A': case 'a': case 'B': case 'b': case 'h': case 'n': case 'p': case 't': case '%':
        return strftime(text, LONGEST, (char[]){'%', conversion, 0}, time) > 0;
    case 'P':
        strcpy(text, time->tm_hour < 12 ? "am" : "pm");
        return 1;
    case 'Z':
        if (time->tm_zone && *time->tm_zone) {
            snprintf(text, LONGEST, "%s", time->tm_zone);
        } else if (time->tm_isdst >= 0) {
            strcpy(text, "UTC");
        }
        return 1;
    case 'z':
        if (time->tm_isdst >= 0) {
            long size = minutes < 0 ? -minutes : minutes;
            sprintf(text, "%c%02ld%02ld", time->tm_gmtoff < 0 ? '-' : '+', size / 60, size % 60);
        }
        return 1;
    default: return 0;
    }
}

// Writes the directive that `format` starts at, and gives its last character.
static const wchar_t *directive(wchar_t *out, const wchar_t *format, const struct tm *time) {
    const wchar_t *start = format++;
    wchar_t flag = *format && wcschr(L"-_0^", *format) ? *format++ : 0;
    int least = *format >= '1' && *format <= '9' ? *format++ - '0' : 0;
    char text[LONGEST] = "";
    struct number number = numeric(*format, time);
    if ((*format && wcschr(L"-_^#+0123456789EO", *format)) ||
        (least && (flag == '-' || number.width == 0))) {
        rung_climb("a strftime width or modifier needs Linux's C library");
    }
    if (number.width > 0) {
        char padding = flag == '_' ? ' ' : flag == '0' ? '0' : number.padding;
        int width = flag == '-' ? 1 : least > number.width ? least : number.width;
        snprintf(text, LONGEST, padding == '0' ? "%0*lld" : "%*lld", width, number.value);
    } else if (expansion(*format) && !flag) {
        rung_wcsftime(out, LONGEST, expansion(*format), time);
        return format;
    } else if (flag && !(*format && wcschr(L"AaBbhp", *format))) {
        rung_climb("a strftime flag needs Linux's C library");
    } else if (!textual(text, *format, time)) {
        swprintf(out, LONGEST, L"%.2ls", start);
        return *format ? format : start;
    }
    for (size_t i = 0; i <= strlen(text); i++) {
        out[i] = flag == '^' ? toupper(text[i]) : (unsigned char)text[i];
    }
    return format;
}

size_t rung_wcsftime(wchar_t *buffer, size_t size, const wchar_t *format, const struct tm *time) {
    size_t used = 0;
    for (; *format; format++) {
        wchar_t piece[LONGEST];
        if (*format == '%') {
            format = directive(piece, format, time);
        } else {
            piece[0] = *format, piece[1] = 0;
        }
        size_t length = wcslen(piece);
        if (length >= size - used) {
            return 0;
        }
        wmemcpy(buffer + used, piece, length);
        used += length;
    }
    buffer[used] = 0;
    return used;
}
