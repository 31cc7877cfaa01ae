"""Adapts mawk's source."""

from edits import apply

apply(
    "mawk",
    {
        # x86-64 casts a negative number to an unsigned type by way of a signed one.
        "cast.c": [(r"\(ULong\) d\b", "(d >= 0x1p63 ? (ULong) d : (ULong) (Long) d)", 2)],
        "bi_funct.c": [(r"\(unsigned\) (seed32)", r"(unsigned) (Long) \1", 1)],
        # Its one longjmp reports a fatal error, and would make Asyncify rewrite the whole program.
        "rexp.c": [
            (r"\bsetjmp\(\w+\)", "0", 1),
            (r"\blongjmp\(.*\)", '__rung_climb("awk has met a faulty regular expression")', 1),
        ],
    },
)
