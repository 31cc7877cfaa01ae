"""Ports musl's sources to wasm, and makes them answer as glibc does where a short edit can."""

from edits import apply

RESERVED_SIGNALS = (r"32U < 3", "32U < 2", 1)

apply(
    "musl/src",
    {
        # A process has one thread.
        "include/errno.h": [(r"^#(undef|define) errno.*$", "", 2)],
        "internal/stdio_impl.h": [(r"\(\(f\)->lock>=0 .*: 0\)", "0", 2)],
        "internal/locale_impl.h": [(r"^#(undef|define) MB_CUR_MAX.*$", "", 2)],
        "exit/exit.c": [(r"^\t__libc_exit_fini\(\);$", "", 1)],
        "signal/sigaddset.c": [RESERVED_SIGNALS],
        "signal/sigdelset.c": [RESERVED_SIGNALS],
        "signal/sigfillset.c": [(r"0xfffffffc7", "0xfffffffe7", 1)],
        "signal/block.c": [(r"0xfffffffc7", "0xfffffffe7", 2)],
    },
)
