"""Makes diffutils answer as the image's, or climb."""

from edits import apply
from gnulib import EMPTIED, NO_STACK_HANDLER, without_jumps

apply(
    "diffutils",
    {
        "lib/sigsegv.c": [EMPTIED],
        # With translations built in, cmp says "byte" in every locale but C, and "char" there.
        "src/cmp.c": [NO_STACK_HANDLER, (r" && ENABLE_NLS$", "", 1)],
        "src/diff.c": [NO_STACK_HANDLER],
        "src/diff3.c": [NO_STACK_HANDLER],
        "src/dir.c": without_jumps(2),
        "src/sdiff.c": [NO_STACK_HANDLER],
    },
)
