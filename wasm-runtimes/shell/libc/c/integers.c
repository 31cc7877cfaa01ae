// `strtol` and its relatives, as glibc has them for C23: they read "0b", and set errno only for a
// range.

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>

enum { MOST_BASE = 36 };

typedef struct {
    unsigned long magnitude;
    bool is_negative;
    bool overflows;
} Number;

static int digit_of(unsigned char letter) {
    return isdigit(letter)   ? letter - '0'
           : isalpha(letter) ? (letter | 0x20) - 'a' + 10
                             : MOST_BASE;
}

static bool has_prefix(const char *text, int base, char letter, int its_base) {
    return (base == 0 || base == its_base) && text[0] == '0' && (text[1] | 0x20) == letter &&
           digit_of(text[2]) < its_base;
}

static Number parse(const char *start, char **end, int base) {
    Number number = {0};
    if (base < 0 || base == 1 || base > MOST_BASE) {
        errno = EINVAL;
        return number;
    }
    const char *text = start;
    while (isspace(*text)) {
        text++;
    }
    if (*text == '-' || *text == '+') {
        number.is_negative = *text++ == '-';
    }
    if (has_prefix(text, base, 'x', 16)) {
        text += 2;
        base = 16;
    } else if (has_prefix(text, base, 'b', 2)) {
        text += 2;
        base = 2;
    } else if (base == 0) {
        base = *text == '0' ? 8 : 10;
    }
    const char *digits = text;
    for (int digit; (digit = digit_of(*text)) < base; text++) {
        // The check divides, which small numbers can do without.
        if (number.magnitude >= ULONG_MAX / MOST_BASE) {
            number.overflows |= number.magnitude > (ULONG_MAX - digit) / base;
        }
        number.magnitude = number.magnitude * base + digit;
    }
    if (end) {
        *end = (char *)(text == digits ? start : text);
    }
    return number;
}

unsigned long strtoul(const char *text, char **end, int base) {
    Number number = parse(text, end, base);
    if (number.overflows) {
        errno = ERANGE;
        return ULONG_MAX;
    }
    return number.is_negative ? -number.magnitude : number.magnitude;
}

long strtol(const char *text, char **end, int base) {
    Number number = parse(text, end, base);
    if (number.overflows || number.magnitude > (unsigned long)LONG_MAX + number.is_negative) {
        errno = ERANGE;
        return number.is_negative ? LONG_MIN : LONG_MAX;
    }
    return number.is_negative ? -number.magnitude : number.magnitude;
}

long long strtoll(const char *, char **, int) __attribute__((alias("strtol")));
intmax_t strtoimax(const char *, char **, int) __attribute__((alias("strtol")));
unsigned long long strtoull(const char *, char **, int) __attribute__((alias("strtoul")));
uintmax_t strtoumax(const char *, char **, int) __attribute__((alias("strtoul")));

// musl's own wrap around where these stop at the limit.
long atol(const char *text) {
    return strtol(text, NULL, 10);
}

long long atoll(const char *) __attribute__((alias("atol")));

int atoi(const char *text) {
    return atol(text);
}
