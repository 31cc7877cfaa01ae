// Conversions between bytes and wide characters, as glibc makes them.
//
// Its UTF-8 has up to six bytes, and finds an overlong form or a surrogate only at the last of
// them. In its C locale, a byte above 127 is no character.

#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <uchar.h>
#include <wchar.h>

static const size_t INVALID = -1;
static const size_t INCOMPLETE = -2;

// What an `mbstate_t` holds. musl's `mbsinit` reads its first four bytes.
typedef struct {
    uint16_t missing;
    uint16_t length;
    uint32_t bits;
} Partial;

static size_t invalid(void) {
    errno = EILSEQ;
    return INVALID;
}

static int is_surrogate(uint32_t code) {
    return code >= 0xd800 && code <= 0xdfff;
}

static size_t decode(wchar_t *result, const unsigned char *bytes, size_t size, Partial *state) {
    if (MB_CUR_MAX == 1) {
        return invalid();
    }
    Partial partial = *state;
    size_t used = 0;
    if (partial.missing == 0) {
        unsigned first = bytes[used++];
        if (first < 0xc2 || first > 0xfd) {
            return invalid();
        }
        partial.length = __builtin_clz(~first << 24);
        partial.missing = partial.length - 1;
        partial.bits = first & 0x7f >> partial.length;
    }
    for (; partial.missing > 0; partial.missing--) {
        if (used == size) {
            *state = partial;
            return INCOMPLETE;
        }
        if ((bytes[used] & 0xc0) != 0x80) {
            return invalid();
        }
        partial.bits = partial.bits << 6 | (bytes[used++] & 0x3f);
    }
    if (partial.bits >> (5 * partial.length - 4) == 0 || is_surrogate(partial.bits)) {
        return invalid();
    }
    *state = (Partial){0};
    if (result) {
        *result = partial.bits;
    }
    return used;
}

size_t mbrtowc(wchar_t *result, const char *text, size_t size, mbstate_t *state) {
    static Partial own;
    Partial *partial = state ? (Partial *)state : &own;
    if (!text) {
        return partial->missing == 0 ? 0 : invalid();
    }
    if (size == 0) {
        return INCOMPLETE;
    }
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] >= 0x80 || (partial->missing > 0 && MB_CUR_MAX > 1)) {
        return decode(result, bytes, size, partial);
    }
    if (result) {
        *result = bytes[0];
    }
    return bytes[0] != 0;
}

size_t mbrtoc32(char32_t *result, const char *text, size_t size, mbstate_t *state) {
    return mbrtowc((wchar_t *)result, text, size, state);
}

// An incomplete character stays in its state, and spoils the next ones. bash shows that.
int mbtowc(wchar_t *result, const char *text, size_t size) {
    static mbstate_t state;
    if (!text) {
        state = (mbstate_t){0};
        return 0;
    }
    if (text[0] == '\0') {
        return mbrtowc(result, text, 1, &(mbstate_t){0});
    }
    size_t used = mbrtowc(result, text, size, &state);
    return used == INCOMPLETE ? -1 : (int)used;
}

int mblen(const char *text, size_t size) {
    size_t used = text && text[0] ? mbrtowc(NULL, text, size, &(mbstate_t){0}) : 0;
    return used == INCOMPLETE ? -1 : (int)used;
}

size_t wcrtomb(char *text, wchar_t character, mbstate_t *state) {
    uint32_t code = character;
    if (!text) {
        return 1;
    }
    if (code < 0x80) {
        text[0] = code;
        return 1;
    }
    if (MB_CUR_MAX == 1) {
        // Unicode's language tags are dropped.
        return code >> 7 == 0xe0000 >> 7 ? 0 : invalid();
    }
    if (character < 0 || is_surrogate(code)) {
        return invalid();
    }
    size_t length = 2;
    while (code >> (5 * length + 1) != 0) {
        length++;
    }
    for (size_t index = length - 1; index > 0; index--) {
        text[index] = 0x80 | (code & 0x3f);
        code >>= 6;
    }
    text[0] = 0xff00 >> length | code;
    return length;
}

wint_t btowc(int byte) {
    return byte >= 0 && byte < 0x80 ? byte : WEOF;
}

int wctob(wint_t character) {
    return character < 0x80 ? character : -1;
}

size_t mbsnrtowcs(wchar_t *result, const char **source, size_t size, size_t room,
                  mbstate_t *state) {
    static mbstate_t own;
    state = state ? state : &own;
    mbstate_t copy = *state;
    const char *text = *source;
    size_t count = 0;
    while (size > 0 && (!result || count < room)) {
        size_t used = mbrtowc(result ? &result[count] : NULL, text, size, result ? state : &copy);
        if (used == 0) {
            text = NULL;
            break;
        }
        if (used == INVALID) {
            count = INVALID;
            break;
        }
        if (used == INCOMPLETE) {
            text += size;
            break;
        }
        text += used;
        size -= used;
        count++;
    }
    if (result) {
        *source = text;
    }
    return count;
}

size_t mbsrtowcs(wchar_t *result, const char **source, size_t room, mbstate_t *state) {
    return mbsnrtowcs(result, source, SIZE_MAX, room, state);
}

size_t wcsnrtombs(char *result, const wchar_t **source, size_t count, size_t room,
                  mbstate_t *state) {
    const wchar_t *text = *source;
    size_t size = 0;
    for (; count > 0 && (!result || size < room); count--) {
        char bytes[MB_LEN_MAX];
        size_t length = wcrtomb(bytes, *text, NULL);
        if (length == INVALID) {
            size = INVALID;
            break;
        }
        if (result) {
            if (length > room - size) {
                break;
            }
            memcpy(result + size, bytes, length);
        }
        if (*text++ == 0) {
            text = NULL;
            break;
        }
        size += length;
    }
    if (result) {
        *source = text;
    }
    return size;
}

size_t wcsrtombs(char *result, const wchar_t **source, size_t room, mbstate_t *state) {
    return wcsnrtombs(result, source, SIZE_MAX, room, state);
}
