"""Keeps an SQLite connection from answering out of its cache once the host has changed its file.

The connection's descriptors have stopped working by then, but with a write-ahead log SQLite can run
a whole query without using them.
"""

import errno
import os

# Descriptors are given out lowest first, so a search of them ends after this many closed ones.
MAX_GAP = 16


def drop_caches() -> None:
    """Makes each connection's next query read its file, if any descriptor is outdated."""
    is_any_outdated = False
    descriptor = last_open = 2
    while descriptor < last_open + MAX_GAP:
        descriptor += 1
        try:
            # In wasm, an outdated file has no name and cannot be read.
            if os.fstat(descriptor).st_nlink == 0:
                is_any_outdated |= _is_unreadable(descriptor)
        except OSError as error:
            if error.errno != errno.ESTALE:
                continue
            _drop_pages(descriptor)
            is_any_outdated = True
        last_open = descriptor
    if is_any_outdated:
        from rung_cell import databases

        databases.release_memory()


def _drop_pages(descriptor: int) -> None:
    """Linux would go on reading the pages that it has of a file."""
    try:
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        if error.errno != errno.ESPIPE:
            raise


def _is_unreadable(descriptor: int) -> bool:
    try:
        os.pread(descriptor, 1, 0)
    except OSError as error:
        return error.errno in (errno.EIO, errno.ENOENT)
    return False
