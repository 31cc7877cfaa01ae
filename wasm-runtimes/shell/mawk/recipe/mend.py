"""Adapts mawk's source."""

from edits import apply

apply(
    "mawk",
    {
        # Its one longjmp reports a fatal error, and would make Asyncify rewrite the whole program.
        "rexp.c": [
            (r"\bsetjmp\(\w+\)", "0", 1),
            (r"\blongjmp\(.*\)", '__rung_climb("awk has met a faulty regular expression")', 1),
        ],
    },
)
