// The image has no translations, and glibc uses none in the locales C and C.UTF-8.

#include <libintl.h>
#include <stddef.h>

char *gettext(const char *message) {
    return (char *)message;
}

char *dgettext(const char *domain, const char *message) {
    return (char *)message;
}

char *dcgettext(const char *domain, const char *message, int category) {
    return (char *)message;
}

char *ngettext(const char *one, const char *many, unsigned long count) {
    return (char *)(count == 1 ? one : many);
}

char *dngettext(const char *domain, const char *one, const char *many, unsigned long count) {
    return ngettext(one, many, count);
}

char *dcngettext(const char *domain, const char *one, const char *many, unsigned long count,
                 int category) {
    return ngettext(one, many, count);
}

char *textdomain(const char *domain) {
    return domain ? (char *)domain : "messages";
}

char *bindtextdomain(const char *domain, const char *folder) {
    return folder ? (char *)folder : "/usr/share/locale";
}

char *bind_textdomain_codeset(const char *domain, const char *codeset) {
    return (char *)codeset;
}
