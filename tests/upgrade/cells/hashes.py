import datetime
import decimal
import fractions
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    x: float
    y: int


def keys():
    plain = ["name", b"bytes", 2**40 + 1, 0.1, 1j, None, (1, 2), ("a", 2.5), frozenset({1, "b"})]
    library = [datetime.date(2024, 2, 29), decimal.Decimal("1.1"), fractions.Fraction(1, 3)]
    return [*plain, *library, Point(0.5, 3), range(3)]


def finds_its_keys():
    return [table[key] for key in keys()] == list(range(14)) and all(k in members for k in keys())


table = {key: number for number, key in enumerate(keys())}
members = set(keys())
with open("kept.bin", "wb") as file:
    file.write(bytes(range(256)) * 1000)
with open("/tmp/kept.txt", "w") as file:
    file.write("temporary")
del file
