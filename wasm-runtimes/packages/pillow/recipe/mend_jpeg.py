"""Makes libjpeg-turbo, in the folder argv[1], answer as the one in Pillow's wheel does, or climb.

That is a later release, with x86's SIMD routines. Both write the same bytes, and read the same
pixels from a sound file. They part ways over a damaged one.
"""

import sys
from pathlib import Path

from edits import apply
from widen import widen_files

# The width of the bit buffer decides how much of a truncated file is left over.
WIDE_BUFFER = r"defined\(__x86_64__\) && defined\(__ILP32__\)", "defined(__wasm__)"
# The C routines wrap a sample that is far out of range, where the SIMD ones saturate.
SAMPLE = (
    r"range_limit\[((?:[^][]|\[0\])*?)\s*&\s*RANGE_MASK\]",
    r"range_limit[rung_sample(\1) & RANGE_MASK]",
)

EDITS = {
    "jchuff.c": [(*WIDE_BUFFER, 2)],
    "jdhuff.c": [(*WIDE_BUFFER, 1)],
    "jdhuff.h": [(*WIDE_BUFFER, 1)],
    "jidctint.c": [(*SAMPLE, 130)],
    "jidctred.c": [(*SAMPLE, 9)],
    # Each release guesses the missing scans of a progressive file in its own way.
    "jdcoefct.c": [
        (r"coef->pub.decompress_data = decompress_smooth_data", "rung_unusual_jpeg()", 1)
    ],
    "jerror.c": [(r"(?<=if \(msg_level < 0\) \{)", " rung_unusual_jpeg();", 1)],
    # Pillow asks only for the exact transform. Asking for another is then an error.
    "jmorecfg.h": [(r"^#define DCT_(IFAST|FLOAT)_SUPPORTED.*", "", 2)],
}


def main() -> None:
    apply(sys.argv[1], EDITS)
    widen_files(Path(sys.argv[1]).glob("j*"))


if __name__ == "__main__":
    main()
