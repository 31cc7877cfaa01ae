"""Adapts dash's source."""

from edits import apply

TAKE_SIGNALS = "if (__rung_signal_word) __rung_take_signals();"
CLIMB = 'if (on) __rung_climb("an interactive shell needs Linux");'

apply(
    "dash/src",
    {
        "eval.c": [
            # Signals are taken after each system call, and a loop of builtins makes none.
            (r"^(evaltree\(.*\n\{)", rf"\1 {TAKE_SIGNALS}", 1),
            # For c/segments.c.
            (r"^STATIC (int\seval(?:bltin|fun)\()", r"\1", 4),
        ],
        "trap.c": [(r"^(setinteractive\(.*\n\{)", rf"\1 {CLIMB}", 1)],
    },
)
