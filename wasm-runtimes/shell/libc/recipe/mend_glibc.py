"""Lets a few of glibc's files compile apart from the rest."""

from edits import apply

LOCALE_HEADERS = r'^# include "\.\./locale/.*$'
TIME_LOCALE = [(LOCALE_HEADERS, "", 1), (r"\w+->__locales\[LC_TIME\]", "(void *)&_nl_C_LC_TIME", 1)]

apply(
    "gnu",
    {
        "regex.c": [(LOCALE_HEADERS, "", 1)],
        "fnmatch.c": [(LOCALE_HEADERS, "", 2), (r"^# ?(define|undef) findidx\b.*$", "", 2)],
        "strftime_l.c": TIME_LOCALE,
        "strptime_l.c": [
            *TIME_LOCALE,
            (r"^# +define (localtime_r __|__localtime_r|strncasecmp).*$", "", 3),
        ],
    },
)
