// The classes, widths and cases of wide characters. The C locale knows only ASCII.

#include <rung.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

typedef struct {
    uint16_t classes;
    int16_t width;
    int32_t to_upper;
    int32_t to_lower;
} Kind;

// recipe/ask_glibc.py writes it.
#include "characters.h"

static const Kind *kind_of(wint_t character) {
    static const Kind unknown = {.width = -1};
    if (character < 0x80) {
        return &KINDS[BLOCKS[0][character]];
    }
    if (character >= CODE_POINTS || MB_CUR_MAX == 1) {
        return &unknown;
    }
    return &KINDS[BLOCKS[BLOCK_OF[character / BLOCK]][character % BLOCK]];
}

int iswctype(wint_t character, wctype_t class) {
    return (kind_of(character)->classes & class) != 0;
}

wctype_t wctype(const char *name) {
    for (size_t bit = 0; bit < sizeof CLASS_NAMES / sizeof *CLASS_NAMES; bit++) {
        if (strcmp(name, CLASS_NAMES[bit]) == 0) {
            return 1 << bit;
        }
    }
    if (MB_CUR_MAX > 1 && strncmp(name, "combining", strlen("combining")) == 0) {
        __rung_climb("a program asks for the class of combining characters");
    }
    return 0;
}

#define CLASS_TEST(name, class) \
    int(name)(wint_t character) { \
        return iswctype(character, class); \
    }

CLASS_TEST(iswalnum, ALNUM)
CLASS_TEST(iswalpha, ALPHA)
CLASS_TEST(iswblank, BLANK)
CLASS_TEST(iswcntrl, CNTRL)
CLASS_TEST(iswdigit, DIGIT)
CLASS_TEST(iswgraph, GRAPH)
CLASS_TEST(iswlower, LOWER)
CLASS_TEST(iswprint, PRINT)
CLASS_TEST(iswpunct, PUNCT)
CLASS_TEST(iswspace, SPACE)
CLASS_TEST(iswupper, UPPER)
CLASS_TEST(iswxdigit, XDIGIT)

wint_t towupper(wint_t character) {
    return character + kind_of(character)->to_upper;
}

wint_t towlower(wint_t character) {
    return character + kind_of(character)->to_lower;
}

int wcwidth(wchar_t character) {
    return kind_of(character)->width;
}
