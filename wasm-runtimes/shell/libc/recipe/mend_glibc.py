"""Lets a few of glibc's files compile apart from the rest."""

from edits import apply

LOCALE_HEADERS = r'^# include "\.\./locale/.*$'

apply(
    "gnu",
    {
        "regex.c": [(LOCALE_HEADERS, "", 1)],
        "fnmatch.c": [(LOCALE_HEADERS, "", 2), (r"^# ?(define|undef) findidx\b.*$", "", 2)],
    },
)
