"""Brings rung's own copy of IPython to an image that has none, such as a base image."""

from __future__ import annotations

import _imp
import sys
from importlib.machinery import ModuleSpec, PathFinder

ARCHIVE = "/usr/lib/rung/ipython.zip"
# The locked IPython's `Requires-Python`.
OLDEST_PYTHON = (3, 11)


class Finder:
    """The last finder, so that the image's packages come first, and those installed later too."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None:
            return None
        return PathFinder.find_spec(name, [ARCHIVE])


def offer() -> ModuleSpec | None:
    """Makes the archive's packages importable and finds IPython, if this Python can run it."""
    if _imp.is_builtin("_rung"):
        import _rung

        # wasm shows the packages of the job's template, and has no archive.
        _rung.climb("IPython, which the template lacks, needs Linux")
    if sys.version_info < OLDEST_PYTHON:
        return None
    try:
        # A Python that was built without it cannot read the archive.
        import zlib  # noqa: F401
    except ImportError:
        return None
    spec = Finder.find_spec("IPython")
    if spec is not None and Finder not in sys.meta_path:
        sys.meta_path.append(Finder)
    return spec
