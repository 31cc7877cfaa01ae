import zlib

import numpy as np

rng = np.random.default_rng(7)


def organ_pipe(count):
    return np.minimum(np.arange(count), np.arange(count)[::-1])


def worst_case(count):
    """Values that defeat the median of three, so that heapsort takes over."""
    values = [count] * count
    state = {"known": 0, "candidate": 0}

    class Item:
        def __init__(self, index):
            self.index = index

        def compare(self, other):
            a, b = self.index, other.index
            if values[a] == values[b] == count:
                values[a if a == state["candidate"] else b] = state["known"]
                state["known"] += 1
            if count in (values[a], values[b]):
                state["candidate"] = a if values[a] == count else b
            return values[a] - values[b]

        def __lt__(self, other):
            return self.compare(other) < 0

        def __gt__(self, other):
            return self.compare(other) > 0

    np.array([Item(index) for index in range(count)]).sort()
    return np.minimum(values, count // 2 + np.arange(count) % 5)


def digest(*arrays):
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))


def show(name, values):
    middle = len(values) // 2
    sorts = digest(np.sort(values), np.argsort(values), np.argsort(values[::-1]))
    partitions = digest(np.partition(values, middle), np.argpartition(values, [1, middle]))
    stable = digest(values.argsort(kind="stable"), np.lexsort([values[::-1], values]))
    print(name, values.dtype, sorts, stable, partitions, digest(values.argpartition(middle)))


print(np.argsort(np.arange(40) % 3), np.partition(rng.permutation(30), 10))
for count in (5, 17, 47, 48, 65, 300, 5000):
    shapes = {
        "few": rng.integers(-2, 3, count),
        "many": rng.integers(-count, count, count),
        "equal": np.zeros(count, int),
        "rising": np.arange(count) // 3,
        "pipe": organ_pipe(count),
    }
    for name, values in shapes.items():
        for kind in "i1 i2 u2 i4 u4 i8 u8 f2 f4 f8 M8[s]".split():
            show(name, values.astype(kind))
    specials = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324, -1.5], count)
    show("specials", specials)
    show("specials", specials.astype("f4"))
    edges = rng.choice([-(2**63), 1 - 2**63, -1, 0, 2**63 - 1], count)
    for kind in "i8 u8 m8[s] M8[s]".split():
        show("edges", edges.view(kind))
for kind in "i4 f8".split():
    show("worst", worst_case(600).astype(kind))
table = rng.integers(0, 4, (70, 90))
print(digest(table.argsort(axis=0), table.argsort(axis=1), table.argpartition(9, axis=0)))
