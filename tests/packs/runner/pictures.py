"""`pictures.py OURS THEIRS`, in a sandbox: fails unless two pictures agree but for rounding."""

import sys
from typing import Any

import numpy
from PIL import Image

# The share of the pixels that may differ, and the count that always may.
MOST_SHARE = 0.0005
FEW = 8


def difference(ours: Any, theirs: Any) -> str | None:
    """What sets two pictures apart, each a path or an open file."""
    with Image.open(ours) as left, Image.open(theirs) as right:
        kinds = [(picture.format, picture.mode, picture.size) for picture in (left, right)]
        if kinds[0] != kinds[1]:
            return f"it is {kinds[0]}, against {kinds[1]}"
        pixels = [numpy.asarray(picture.convert("RGBA"), int) for picture in (left, right)]
    gaps = abs(pixels[0] - pixels[1]).max(axis=2)
    count = numpy.count_nonzero(gaps)
    if count > max(FEW, gaps.size * MOST_SHARE):
        return f"{count} of {gaps.size} pixels differ, by up to {gaps.max()}"
    return None


if __name__ == "__main__":
    sys.exit(difference(*sys.argv[1:]))
