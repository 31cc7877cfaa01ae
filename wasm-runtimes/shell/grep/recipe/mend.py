"""Makes grep answer as the image's, or climb."""

from edits import apply
from gnulib import CLIMBS, EMPTIED, NO_FILE_SYSTEM_TYPE, NO_STACK_HANDLER, climb

apply(
    "grep",
    {
        # Debian mends the macro that wrote this test, and runs autoconf again.
        "configure": [
            (r"\$ac_cv_have_decl_dirfd = yes(?=; then\s+REPLACE_DIRFD=1)", "no = yes", 1)
        ],
        "lib/fts.c": [NO_FILE_SYSTEM_TYPE],
        "lib/sigsegv.c": [EMPTIED],
        "src/grep.c": [NO_STACK_HANDLER, (r"^#ifdef SPLICE_F_MOVE", "#if 0", 1)],
        "src/pcresearch.c": [
            CLIMBS,
            # The image's grep was compiled with PCRE2 10.42's header. So its \w and \b know only
            # ASCII, and it steps over invalid UTF-8 by itself.
            (r"^#ifndef (PCRE2_EXTRA_ASCII_BSD)", r"#undef \1\n\g<0>", 1),
            (r"\bPCRE2_MINOR\b", "42", 1),
            # The image's PCRE2 makes machine code, which meets its limits elsewhere.
            (
                r"^ *case PCRE2_ERROR_(NOMEMORY|MATCHLIMIT|DEPTHLIMIT|HEAPLIMIT|RECURSELOOP):",
                rf"\g<0> {climb('this pattern')}",
                5,
            ),
        ],
    },
)
