"""Keeps the copies of one interpreter from drawing the same random numbers."""

import sys


def reseed(seed: bytes) -> None:
    if random := sys.modules.get("random"):
        random.seed(int.from_bytes(seed))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(list(seed))
