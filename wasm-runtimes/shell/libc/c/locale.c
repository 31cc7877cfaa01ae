// The locales C and C.UTF-8, which differ only in their characters. Any other name climbs.

#include <ctype.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <rung.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../recipe/time_locale.h"
#include "locale_impl.h"

enum { CATEGORIES = 12, UTF8_MOST_BYTES = 6 };

// In glibc's order. Only the first six have a number in musl's <locale.h>.
static const char VARIABLES[CATEGORIES][18] = {
    "LC_CTYPE", "LC_NUMERIC", "LC_TIME",    "LC_COLLATE",   "LC_MONETARY",    "LC_MESSAGES",
    "LC_PAPER", "LC_NAME",    "LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION",
};

// As the program spelled them, which is how it gets them back. Empty for C.
static char names[CATEGORIES][sizeof "C.UTF-8"];

size_t __rung_mb_cur_max = 1;

const struct __locale_data _nl_C_LC_TIME = {{
// recipe/ask_glibc.py writes it.
#include "time_names.h"
}};

static _Noreturn void other_locale(void) {
    __rung_climb("a program uses a locale other than C and C.UTF-8");
}

static const char *variable(const char *name) {
    const char *value = __rung_getenv(name);
    return value && value[0] ? value : NULL;
}

static bool is_c(const char *name) {
    return strcmp(name, "C") == 0 || strcmp(name, "POSIX") == 0;
}

static bool is_utf8(const char *name) {
    return name[0] == 'C' &&
           (strcasecmp(name + 1, ".UTF-8") == 0 || strcasecmp(name + 1, ".UTF8") == 0);
}

static void choose(int category, const char *name) {
    if (name[0] == '\0') {
        name = variable("LC_ALL") ?: variable(VARIABLES[category]) ?: variable("LANG") ?: "C";
    }
    if (is_c(name)) {
        names[category][0] = '\0';
    } else if (is_utf8(name) && !variable("LOCPATH")) {
        memmove(names[category], name, strlen(name) + 1);
    } else {
        other_locale();
    }
    if (category == LC_CTYPE) {
        __rung_mb_cur_max = names[LC_CTYPE][0] ? UTF8_MOST_BYTES : 1;
    }
}

static char *name_of(int category) {
    return names[category][0] ? names[category] : "C";
}

static char *name_of_all(void) {
    static char joined[CATEGORIES * (sizeof *VARIABLES + sizeof *names)];
    int alike = 1;
    while (alike < CATEGORIES && strcmp(names[alike], names[0]) == 0) {
        alike++;
    }
    if (alike == CATEGORIES) {
        return name_of(0);
    }
    char *end = joined;
    for (int category = 0; category < CATEGORIES; category++) {
        end = stpcpy(end, VARIABLES[category]);
        end = stpcpy(end, "=");
        end = stpcpy(end, name_of(category));
        end = stpcpy(end, category + 1 < CATEGORIES ? ";" : "");
    }
    return joined;
}

char *setlocale(int category, const char *name) {
    if (category < 0 || category > LC_ALL) {
        errno = EINVAL;
        return NULL;
    }
    if (category != LC_ALL) {
        if (name) {
            choose(category, name);
        }
        return name_of(category);
    }
    for (int each = 0; name && each < CATEGORIES; each++) {
        choose(each, name);
    }
    return name_of_all();
}

// gnulib reads numbers in a C locale of its own.
locale_t newlocale(int categories, const char *name, locale_t base) {
    if (!is_c(name)) {
        other_locale();
    }
    return C_LOCALE;
}

locale_t duplocale(locale_t locale) {
    other_locale();
}

void freelocale(locale_t locale) {}

locale_t uselocale(locale_t locale) {
    if (locale && locale != LC_GLOBAL_LOCALE) {
        other_locale();
    }
    return LC_GLOBAL_LOCALE;
}

char *__nl_langinfo_l(nl_item item, locale_t locale) {
    if (item >= ABDAY_1 && item <= ERA_T_FMT) {
        return (char *)_nl_C_LC_TIME.values[_NL_ITEM_INDEX(item)].string;
    }
    bool is_global = locale != C_LOCALE;
    if (item == _NL_LOCALE_NAME(item >> 16) && item >> 16 < LC_ALL) {
        return is_global ? name_of(item >> 16) : "C";
    }
    switch (item) {
    case CODESET:
        return is_global && MB_CUR_MAX > 1 ? "UTF-8" : "ANSI_X3.4-1968";
    case _DATE_FMT:
        return "%a %b %e %H:%M:%S %Z %Y";
    case RADIXCHAR:
        return ".";
    case THOUSEP:
        return "";
    case YESEXPR:
        return "^[yY]";
    case NOEXPR:
        return "^[nN]";
    default:
        __rung_climb("a program asks for a detail of the locale");
    }
}
weak_alias(__nl_langinfo_l, nl_langinfo_l);

char *nl_langinfo(nl_item item) {
    return __nl_langinfo_l(item, LC_GLOBAL_LOCALE);
}
