"""Runs the training work, and prints what the engine has counted of it. See `make python-profile`.

Each line is one function's record in LLVM's text format, with spaces for that format's line ends.
"""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator

import training

# A function that is left out is compiled as it would be without a profile.
LEAST_COUNT = 5_000
# clang makes a direct call of no more than the commonest few.
MOST_TARGETS = 4


def split_names(packed: bytes) -> list[bytes]:
    """Two sizes come first, in LEB128. The second is zero, since nothing is compressed."""
    return packed[packed.index(0) + 1 :].split(b"\x01")


def records() -> Iterator[list[object]]:
    texts, functions, indirect = __import__("_counters").take()
    names = {
        int.from_bytes(hashlib.md5(name).digest()[:8], "little"): name.decode()
        for text in texts
        for name in split_names(text)
    }
    at_address = {address: names[name] for name, _, address, _, _ in functions if address}
    targets = defaultdict(list)
    for name, site, address, count in indirect:
        if address in at_address:
            targets[name, site].append((count, at_address[address]))

    for name, shape, _, counters, sites in functions:
        counts = memoryview(counters).cast("Q").tolist()
        if max(counts) < LEAST_COUNT:
            continue
        record = [names[name], shape, len(counts), *counts]
        if sites:
            # One kind of value, whose number is zero.
            record += [1, 0, sites]
        for site in range(sites):
            commonest = sorted(targets[name, site], reverse=True)[:MOST_TARGETS]
            record += [len(commonest), *(f"{target}:{count}" for count, target in commonest)]
        yield record


if __name__ == "__main__":
    training.run()
    lines = sorted(" ".join(map(str, record)) for record in records())
    sys.stdout.write("\n".join([":ir", *lines, ""]))
