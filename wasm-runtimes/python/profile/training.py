"""The work by which CPython's build is guided: everyday loops, and the library's own Python code.

None of it is in the benchmark, which would else flatter the profile.
"""

import ast
import bisect
import collections
import copy
import csv
import dataclasses
import datetime
import difflib
import fractions
import functools
import heapq
import html.parser
import inspect
import io
import itertools
import json
import math
import pprint
import random
import re
import statistics
import textwrap
from collections.abc import Iterator
from typing import Any

TEXT = inspect.getsource(difflib)


@dataclasses.dataclass
class Order:
    number: int
    customer: str
    price: float
    day: datetime.date

    @property
    def taxed(self) -> float:
        return self.price * 1.2

    def is_late(self, limit: int) -> bool:
        return self.day.day > limit


def tables() -> None:
    first = datetime.date(2024, 1, 1)
    orders = [
        Order(
            n, f"c{random.randrange(300):03}", random.random(), first + datetime.timedelta(n % 90)
        )
        for n in range(15_000)
    ]
    spent: dict[str, float] = collections.defaultdict(float)
    for limit, order in itertools.product(range(0, 30, 3), orders):
        if not order.is_late(limit):
            spent[order.customer] += order.taxed
    orders.sort(key=lambda order: (order.customer, -order.price))
    file = io.StringIO()
    csv.writer(file).writerows((it.number, it.customer, f"{it.price:.2f}", it.day) for it in orders)
    rows = list(csv.DictReader(file.getvalue().splitlines(), ["a", "b", "c", "d"]))
    json.loads(json.dumps(rows))
    json.dumps(rows[:3000], indent=2, sort_keys=True)
    pprint.pformat(copy.deepcopy(rows[:3000]))
    statistics.stdev(float(row["c"]) for row in rows)


def texts() -> None:
    lines = TEXT.splitlines()
    list(difflib.ndiff(lines[:700], [line.replace("the", "a") for line in lines[:700]]))
    for width in range(30, 90, 10):
        textwrap.fill(TEXT, width)
        counts = collections.Counter(word.lower() for word in re.findall(r"\w+", TEXT))
        "; ".join(f"{word.upper()}={count}" for word, count in counts.most_common())
        [line.strip().split(" ")[::-1] for line in lines if not line.startswith("#")]
        sum(ord(letter) for letter in TEXT if letter.isalpha() and letter not in "aeiou")
    for number in range(300):
        re.compile(rf"^(?P<key>[a-z_]+{number})\s*=\s*(\d+|'[^']*')$").search(TEXT, 0, 2000)
    html.parser.HTMLParser().feed("<p class='a'>one &amp; <b>two</b></p>\n" * 3000)
    for _ in range(3):
        compile(ast.unparse(ast.parse(TEXT)), "text", "exec")


def numbers() -> None:
    for start in range(1, 6000):
        while start != 1:
            start = start // 2 if start % 2 == 0 else 3 * start + 1
    for across, down in itertools.product(range(-60, 30), range(-40, 40)):
        x = y = 0.0
        for _ in range(100):
            x, y = x * x - y * y + across / 40, 2.0 * x * y + down / 40
            if x * x + y * y > 4.0:
                break
    sum(math.sqrt(abs(random.gauss(0, 1))) ** 2 for _ in range(50_000))
    sum(fractions.Fraction(1, n) for n in range(1, 3000))
    math.isqrt(functools.reduce(lambda product, n: product * n, range(1, 5000)))
    [pow(base, 2**300 - 2, 2**300 - 153) for base in range(2, 100)]
    digest = 0
    for byte in TEXT.encode() * 2:
        digest = (digest << 5 ^ digest >> 3 ^ byte) & 0xFFFFFFFF


def queens(size: int, placed: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    if len(placed) == size:
        yield placed
    for column in set(range(size)).difference(placed):
        if all(abs(column - other) != len(placed) - row for row, other in enumerate(placed)):
            yield from queens(size, (*placed, column))


def ackermann(m: int, n: int) -> int:
    if m == 0:
        return n + 1
    return ackermann(m - 1, ackermann(m, n - 1) if n else 1)


def algorithms() -> None:
    list(queens(8))
    [ackermann(3, 5) for _ in range(10)]
    above = list(range(601))
    for index, letter in enumerate(TEXT[:600]):
        row = [index + 1]
        for at, other in enumerate(TEXT[600:1200]):
            row.append(min(row[at] + 1, above[at + 1] + 1, above[at] + (letter != other)))
        above = row
    queue, best = [(0, (0, 0))], {(0, 0): 0}
    while queue:
        cost, (x, y) = heapq.heappop(queue)
        for place in (x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1):
            total = cost + 1 + place[0] * place[1] % 9
            if 0 <= min(place) and max(place) < 150 and total < best.get(place, 10**9):
                best[place] = total
                heapq.heappush(queue, (total, place))
    values: list[Any] = list(best.values())
    random.shuffle(values)
    for end in range(1, 1200):
        while end and values[end - 1] > values[end]:
            values[end - 1], values[end] = values[end], values[end - 1]
            end -= 1
    for value in values:
        try:
            {}[bisect.bisect(values, value, hi=1200)]  # type: ignore[index]
        except KeyError:
            pass


def run() -> None:
    random.seed(1)
    for work in tables, texts, numbers, algorithms:
        work()
