"""Gives a file of unoptimised LLVM IR the floating-point flags that wasm lacks.

numpy's warnings and `errstate` rest on them. Each operation that can raise one becomes a call to
its twin in include/checked.h, which is inlined, and each maths function to its twin in c/flags.c.
"""

import re
import sys
from pathlib import Path

MATHS = """acos acosh asin asinh atanh cos cosh exp exp2 expm1 fmod frexp hypot ldexp log log10
log1p log2 nextafter pow sin sinh sqrt tan""".split()

EDITS = [
    (
        r"= f(add|sub|mul|div) (float|double) ([^,\s]+), ([^,\s]+)",
        r"= call \2 @rung_\1_\2(\2 \3, \2 \4)",
    ),
    (
        r"= fpto(s|u)i (float|double) (\S+) to i(8|16|32|64)\b",
        r"= call i\4 @rung_\2_to_\1\4(\2 \3)",
    ),
    (r"= fptrunc double (\S+) to float", r"= call float @rung_narrow(double \1)"),
    (rf"@((?:{'|'.join(MATHS)})f?)(?![\w.])", r"@rung_\1"),
]


def main() -> None:
    path = Path(sys.argv[1])
    parts = re.split(r"^(?=define )", path.read_text(), flags=re.MULTILINE)
    edits = [(re.compile(pattern), replacement) for pattern, replacement in EDITS]
    for index, part in enumerate(parts):
        is_twin = re.match(r"define .*@rung_", part)
        for pattern, replacement in edits[-1:] if is_twin else edits:
            part = parts[index] = pattern.sub(replacement, part)
    path.write_text("".join(parts))


if __name__ == "__main__":
    main()
