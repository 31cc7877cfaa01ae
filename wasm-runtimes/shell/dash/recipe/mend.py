"""Adapts dash's source."""

from edits import apply

TAKE_SIGNALS = "if (__rung_signal_word) __rung_take_signals();"
CLIMB = 'if (on) __rung_climb("an interactive shell needs Linux");'

apply(
    "dash/src",
    {
        # A handler runs only when the process looks, and a loop of builtins makes no system call.
        "eval.c": [(r"^(evaltree\(.*\n\{)", rf"\1 {TAKE_SIGNALS}", 1)],
        "trap.c": [(r"^(setinteractive\(.*\n\{)", rf"\1 {CLIMB}", 1)],
    },
)
