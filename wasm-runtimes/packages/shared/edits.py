"""Edits a package's sources by patterns. One that does not match as it should fails the build."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# A pattern, its replacement, and how many times it occurs. `^` and `$` match at each line.
Edit = tuple[str, str, int]


def apply(folder: str | Path, files: Mapping[str, Sequence[Edit]]) -> None:
    """Makes the edits of each file below `folder`, and exits with a list of all that failed."""
    faults = []
    for name, edits in files.items():
        path = Path(folder, name)
        text = path.read_text(errors="surrogateescape")
        for pattern, replacement, expected in edits:
            text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
            if count != expected:
                faults.append(f"{name} has {count} matches of {pattern}, and not {expected}")
        path.write_text(text, errors="surrogateescape")
    if faults:
        sys.exit("\n".join(faults))
