// musl's iconv, for the encodings and the text on which it agrees with glibc's. The rest climbs.
//
// libxml2 has UTF-8, UTF-16, ISO-8859-1 and ASCII by itself, when they are spelled in that way.

#include <errno.h>
#include <hooks.h>
#include <iconv.h>
#include <stdio.h>
#include <strings.h>

static const char *const SHARED[] = {
    "UTF-8", "UTF8", "UTF-32LE", "UTF-32BE", "UCS-4", "UCS-4LE", "UCS-4BE", "LATIN1", "ISO8859-1",
    "ISO-8859-2", "ISO-8859-5", "ISO-8859-9", "ISO-8859-15", "KOI8-R",
    "CP1250", "CP1251", "CP1252", "WINDOWS-1250", "WINDOWS-1251", "WINDOWS-1252", NULL,
};
// Names that glibc does not know. lxml tries the first as it loads, and the others are Python's.
static const char *const UNKNOWN[] = {"ISO-10646-UCS-4", "LATIN-1", "UTF-8-SIG", "UTF_8", NULL};

static int is_among(const char *encoding, const char *const *names) {
    while (*names != NULL && strcasecmp(encoding, *names) != 0) {
        names++;
    }
    return *names != NULL;
}

static const char *name_for_musl(const char *encoding) {
    if (!is_among(encoding, SHARED)) {
        char reason[100];
        snprintf(reason, sizeof reason, "lxml's encoding %.40s needs glibc's iconv", encoding);
        rung_climb(reason);
    }
    // musl would look for a byte order mark.
    return strcasecmp(encoding, "UCS-4") == 0 ? "UCS-4BE" : encoding;
}

iconv_t rung_iconv_open(const char *to, const char *from) {
    if (is_among(to, UNKNOWN) || is_among(from, UNKNOWN)) {
        errno = EINVAL;
        return (iconv_t)-1;
    }
    return iconv_open(name_for_musl(to), name_for_musl(from));
}

// None of the shared encodings has a state, so there is never one to reset.
size_t rung_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left) {
    char *text = *in;
    char *written = *out;
    size_t result = iconv(converter, in, in_left, out, out_left);
    size_t replaced = result;
    if (result == (size_t)-1 && errno != EILSEQ) {
        // A call that stops for want of input or of room does not say how much it has replaced.
        size_t length = *in - text;
        size_t room = *out - written;
        replaced = iconv(converter, &text, &length, &written, &room);
    }
    if (replaced != 0) {
        rung_climb("a character that its encoding lacks needs glibc's iconv");
    }
    return result;
}
