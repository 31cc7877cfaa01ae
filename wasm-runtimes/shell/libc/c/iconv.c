// Conversions between UTF-8 and ASCII. Other encodings climb, and so does transliteration.

#include <errno.h>
#include <iconv.h>
#include <rung.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

// An `iconv_t` is a set of these.
enum { OPEN = 1, FROM_UTF8 = 2, TO_UTF8 = 4, TRANSLITERATES = 8 };

static _Noreturn void other_conversion(void) {
    __rung_climb("a program converts text to another encoding");
}

static bool is_named(const char *name, size_t length, const char *known) {
    return length == strlen(known) && strncasecmp(name, known, length) == 0;
}

static bool is_utf8(const char *name, size_t length) {
    if (is_named(name, length, "ANSI_X3.4-1968") || is_named(name, length, "ASCII")) {
        return false;
    }
    if (!is_named(name, length, "UTF-8")) {
        other_conversion();
    }
    return true;
}

iconv_t iconv_open(const char *to, const char *from) {
    // bash tries the name of its locale, before ASCII.
    if (strcmp(to, "C") == 0 || strcmp(to, "POSIX") == 0) {
        errno = EINVAL;
        return (iconv_t)-1;
    }
    const char *suffix = strchrnul(to, '/');
    if (suffix[0] && strcmp(suffix, "//TRANSLIT") != 0) {
        other_conversion();
    }
    long kind = OPEN | (suffix[0] ? TRANSLITERATES : 0);
    kind |= is_utf8(from, strlen(from)) ? FROM_UTF8 : 0;
    kind |= is_utf8(to, suffix - to) ? TO_UTF8 : 0;
    return (iconv_t)kind;
}

static size_t fail(int number) {
    errno = number;
    return -1;
}

// Decodes UTF-8 whatever the locale.
static long decode(wchar_t *character, const char *text, size_t size) {
    size_t most_bytes = __rung_mb_cur_max;
    __rung_mb_cur_max = 6;
    long length = mbrtowc(character, text, size, &(mbstate_t){0});
    __rung_mb_cur_max = most_bytes;
    return length;
}

size_t iconv(iconv_t conversion, char **input, size_t *size, char **output, size_t *room) {
    long kind = (long)conversion;
    while (input && *input && *size > 0) {
        long length = 1;
        if (**input & 0x80) {
            wchar_t character;
            length = kind & FROM_UTF8 ? decode(&character, *input, *size) : -1;
            if (length < 0) {
                return fail(length == -2 ? EINVAL : EILSEQ);
            }
            if (!(kind & TO_UTF8)) {
                // glibc drops Unicode's language tags.
                if (kind & TRANSLITERATES || character >> 7 == 0xe0000 >> 7) {
                    other_conversion();
                }
                return fail(EILSEQ);
            }
        }
        if (*room < length) {
            return fail(E2BIG);
        }
        *output = mempcpy(*output, *input, length);
        *input += length;
        *size -= length;
        *room -= length;
    }
    return 0;
}

int iconv_close(iconv_t conversion) {
    return 0;
}
