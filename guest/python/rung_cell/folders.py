"""Keeps an import from listing a huge working directory, which Python would do at the first."""

import os
import sys

# The size of a folder that holds about a thousand names.
LARGE = 32 << 10


class Probe:
    """Stands in for the set of a folder's names."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def __contains__(self, name: str) -> bool:
        return os.path.lexists(f"{self.folder}/{name}")


def spare_large_ones() -> None:
    finder = sys.modules["_frozen_importlib_external"].FileFinder
    list_names = finder._fill_cache

    def _fill_cache(self: object) -> None:
        folder = vars(self)["path"]
        if folder.startswith("/workspace") and _size(folder) > LARGE:
            vars(self)["_path_cache"] = Probe(folder)
        else:
            list_names(self)

    finder._fill_cache = _fill_cache


def _size(folder: str) -> int:
    try:
        return os.stat(folder).st_size
    except OSError:
        return 0
