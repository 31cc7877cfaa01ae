"""Adapts bash's source."""

from edits import Edit, apply

TERMINAL = "an interactive shell needs Linux"


def climbs_in(function: str, reason: str) -> Edit:
    """Makes a function climb as it starts, so that the compiler drops all that it would call."""
    return (rf"^({function} \([^{{]*\{{)", rf'\1 __rung_climb("{reason}");', 1)


apply(
    "bash",
    {
        # Signals are taken after each system call, and a loop of builtins makes none.
        "quit.h": [
            (r"(define QUIT \\\n.*\{)", r"\1 if (__rung_signal_word) __rung_take_signals ();", 1)
        ],
        # Its callers pass integers too, and WebAssembly needs one signature for all.
        "unwind_prot.h": [(r"\b(add_unwind_protect) \(\)", r"\1 (Function *, char *)", 1)],
        # The function's definition has a wider last parameter.
        "externs.h": [(r"\b(wcsnwidth .*)\bint\)", r"\1size_t)", 1)],
        # For c/segments.c.
        "execute_cmd.c": [(r"^static (int\sexecute_function )", r"\1", 2)],
        # A failing malloc climbs. Without this report, few functions that allocate can be unwound.
        "xmalloc.c": [(r"^\s*allocerr \(\"\w+\", \w+\);", "__builtin_trap ();", 2)],
        "shell.c": [climbs_in("init_interactive", TERMINAL)],
        "bashline.c": [climbs_in("initialize_readline", TERMINAL)],
        "lib/readline/readline.c": [climbs_in("rl_initialize", TERMINAL)],
        "lib/readline/funmap.c": [climbs_in("rl_initialize_funmap", TERMINAL)],
        # Only the editor reads the keys' bindings.
        **{
            f"lib/readline/{mode}_keymap.c": [
                (r"^(KEYMAP_ENTRY_ARRAY \w+) = \{(?s:.*?)^\};", r"\1;", 3)
            ]
            for mode in ("emacs", "vi")
        },
        "locale.c": [
            (r"= dgettext \(.*\);", '= (__rung_climb("a translated string needs Linux"), "");', 1)
        ],
    },
)
