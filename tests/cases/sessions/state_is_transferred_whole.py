# {"options": "--dir helpers", "stdin": "one\ntwo\nthree\n"}
# %% {"tier": "wasm", "stdout": "counter loaded\none\n"}
import abc
import collections
import contextlib
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import inspect
import os
import pathlib
import random
import re
import sys
import time
import typing
import warnings
import xml.dom.minidom
from random import randint

import counter

print(input())
counter.bump()
shared = [1, 2]
table = {"a": shared, "b": shared}
table["self"] = table
everything = globals()


def make_adder():
    total = 0

    def add(n=1, *, scale=shared):
        nonlocal total
        total += n
        return total

    return add, lambda: total


add, peek = make_adder()
add(5)


class Shape(abc.ABC):
    made = []

    def __init_subclass__(cls):
        Shape.made.append(cls.__name__)

    @abc.abstractmethod
    def area(self): ...

    @property
    def double(self):
        return 2 * self.area()


class Square(Shape):
    __slots__ = ("side", "__secret")

    def __init__(self, side):
        super().__init__()
        self.side, self.__secret, self.extra = side, shared, "kept"

    def area(self):
        return self.side**2

    def __getstate__(self):
        raise AssertionError("the job's own code must not run")

    @classmethod
    def unit(cls):
        return cls(1)


class Colour(enum.Enum):
    RED = 1
    BLUE = enum.auto()


class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    tags: tuple[str, ...] = ()


class Row(typing.NamedTuple):
    name: str
    score: float | None = None


class Refusal(ValueError):
    def __init__(self, why, code):
        super().__init__(why)
        self.code = code


class Bag(dict):
    pass


@contextlib.contextmanager
def doubled(n):
    yield 2 * n


square, refusal, bag = Square(3), Refusal("no", 7), Bag(a=shared)
area, by_point = square.area, {Point(1): Colour.RED, Colour.BLUE: Level.LOW | Level.HIGH}
rows = [Row("a", 1.5), collections.namedtuple("Pair", "a b")(1, shared)]
counts = collections.defaultdict(lambda: 9, a=collections.Counter("aab"))
values = [
    fractions.Fraction(1, 3),
    re.compile("a+"),
    pathlib.Path("a/b"),
    functools.partial(add, 0),
]
began, tick, numbers = datetime.datetime.now(), time.perf_counter(), iter([1, 2, 3])
next(numbers)

# %% {"tier": "wasm", "files": [{"path": "sub/note.txt", "change": "created", "size": 4}]}
os.mkdir("sub")
os.chdir("sub")
with open("note.txt", "w") as file:
    file.write("once")
pathlib.Path("/tmp/kept").write_text("temporary")
os.environ["COLOUR"] = "green"
decimal.getcontext().prec = 5
sys.setrecursionlimit(1234)
warnings.simplefilter("error", UserWarning)
random.seed(7)
expected = random.Random(7).random()
time.sleep(0.2)

# %% {"stdout": "two\n", "escalation": {"when": "during"}, "moved": {"by": "transfer", "whole": true}}
# Whatever this cell does before it climbs happens once.
shared.append(3)
print(input())
with open("note.txt", "a") as again:
    again.write("!")
getattr(os, "sys" + "tem")("perl -e 1")
assert shared == [1, 2, 3] and pathlib.Path("note.txt").read_text() == "once!"

# %% {"escalation": null, "moved": null, "stdout": "three\n", "files": []}
print(input())
assert table["a"] is table["b"] is shared and table["self"] is table and everything is globals()
assert (add(), peek(), add.__kwdefaults__["scale"] is shared) == (6, 6, True)
assert counter.bump() == 2 and counter is sys.modules["counter"]
assert (square.double, area(), square.extra, Square.unit().side) == (18, 9, "kept", 1)
assert square._Square__secret is shared and Shape.made == ["Square"] and inspect.isabstract(Shape)
assert by_point[Point(1)] is Colour(1) and by_point[Colour["BLUE"]] is Level(3)
assert repr(dataclasses.replace(Point(2), x=3)) == "Point(x=3, tags=())" and Point(1) < Point(2)
assert repr(rows) == "[Row(name='a', score=1.5), Pair(a=1, b=[1, 2, 3])]" and Row("b").score is None
assert (str(refusal), refusal.code, type(bag), bag["a"] is shared) == ("no", 7, Bag, True)
assert (counts["new"], counts["a"].most_common(1), next(numbers)) == (9, [("a", 2)], 2)
assert values[:3] == [fractions.Fraction(1, 3), re.compile("a+"), pathlib.Path("a/b")]
assert values[3]() == 6 and file.closed and file.name == "note.txt"
assert random.random() == expected and randint is random.randint
assert (os.getcwd(), os.environ["COLOUR"]) == ("/workspace/sub", "green")
assert pathlib.Path("/tmp/kept").read_text() == "temporary"
assert (str(decimal.Decimal(1) / 3), sys.getrecursionlimit()) == ("0.33333", 1234)
assert warnings.filters[0][0::2] == ("error", UserWarning, 0)
elapsed = (datetime.datetime.now() - began).total_seconds()
assert elapsed > 0.2 and abs(time.perf_counter() - tick - elapsed) < 5
assert "nonlocal" in inspect.getsource(add) and xml.dom.minidom.parseString("<a/>")
with doubled(2) as four:
    assert four == 4
