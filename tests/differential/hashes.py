"""Prints hashes, and the order of sets."""

import collections.abc
import dataclasses
import datetime
import enum
import ipaddress
import pathlib
import random
import re
import sys
import uuid
import zlib
from decimal import Decimal
from fractions import Fraction


class Given:
    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number

    def __repr__(self):
        return f"Given({self.number})"


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    name: str


Colour = enum.Enum("Colour", "RED GREEN")
EDGES = [
    sign * (2**bits + step)
    for bits in (0, 30, 31, 32, 61, 63, 64, 200)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]
values = [
    *EDGES,
    *map(float, EDGES),
    *map(Decimal, EDGES),
    *map(Given, EDGES),
    *(None, True, "", "user42", "é", "€", "😀", b"bytes", memoryview(b"view")),
    *(1.1, -0.5, 1e300, 5e-324, float("inf"), 1.5 - 2.25j, Fraction(-22, 7)),
    *map(Decimal, ["1.1", "-0.001", "7e300", "3e-300", "Infinity"]),
    *((), (1, 2), (None, ("a", 2.5)), frozenset(), frozenset("abc"), frozenset({frozenset({1.5})})),
    *(range(0), range(5), range(2, 2**70, 3), slice(1, None, "a")),
    datetime.date(2024, 2, 29),
    datetime.time(1, 2, 3),
    datetime.timedelta(-1, 2, 3),
    datetime.datetime(2024, 2, 29, 1),
    datetime.datetime(2024, 2, 29, 1, tzinfo=datetime.UTC),
    *(Point(0.1, "p"), Colour.RED, pathlib.PurePath("/a/b"), uuid.UUID(int=2**127 + 5)),
    *(ipaddress.ip_address("10.0.0.1"), re.compile(r"(a+|b*?)c{2,}")),
]

print(sys.hash_info)
for value in values:
    print(repr(value) if type(value) is not memoryview else "view", hash(value), value.__hash__())
print([hash(it) for it in set(values)])
print(collections.abc.Set._hash(frozenset(EDGES)), hash(frozenset(EDGES)))
print(list({(x, y) for x in range(10) for y in range(10)}))
print(len({hash(f"row{number}") for number in range(300_000)}))
print([random.Random(seed).random() for seed in (1.5, -1.5, -1.0, 1e300, float("inf"))])

# Large sets collide, and their order then rests on a hash's upper bits.
chance = random.Random(1)
for make in str, float, lambda it: it / 7, lambda it: it << 32, lambda it: (it, str(it)):
    members = {make(chance.randrange(10**6)) for _ in range(20_000)}
    members -= set(chance.sample(list(members), 5000))
    members ^= {make(number) for number in range(3000)}
    print(zlib.crc32(repr(members).encode()), members.pop(), hash(frozenset(members)))
