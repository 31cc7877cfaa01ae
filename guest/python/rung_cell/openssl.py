"""Reseeds each OpenSSL in a process that was restored from a snapshot. Only Linux has any."""

from __future__ import annotations

import os
import sys

SEED = 32


def reseed() -> None:
    """Reseeds OpenSSL's primary generator, from which those of all threads then reseed."""
    if ssl := sys.modules.get("_ssl"):
        ssl.RAND_add(os.urandom(SEED), SEED)
    # The wheels of `cryptography` have an OpenSSL of their own linked in.
    if bindings := sys.modules.get("cryptography.hazmat.bindings._rust"):
        library = getattr(getattr(bindings, "_openssl", None), "lib", None)
        if add := getattr(library, "RAND_add", None):
            add(os.urandom(SEED), SEED, SEED)
    paths = _shared_libraries()
    if len(paths) > bool(ssl):
        _reseed_libraries(paths)


def _shared_libraries() -> set[bytes]:
    """The system's libcrypto, and those that wheels bring."""
    with open("/proc/self/maps", "rb") as maps:
        found = [line for line in maps.read().splitlines() if b"/libcrypto" in line]
    return {line[line.index(b"/") :].removesuffix(b" (deleted)") for line in found}


def _reseed_libraries(paths: set[bytes]) -> None:
    import ctypes

    for path in paths:
        try:
            add = ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD).RAND_add
        except (OSError, AttributeError):
            # Another library has a name like it.
            continue
        add(os.urandom(SEED), SEED, ctypes.c_double(SEED))
