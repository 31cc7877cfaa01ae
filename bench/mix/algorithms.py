# Algorithms, and code under test. Each cell is a job of its own: see docs/benchmark.md.

# %% find the cheapest route
import heapq
roads = {"A": {"B": 4, "C": 1}, "B": {"E": 4}, "C": {"B": 2, "D": 7}, "D": {"E": 1}, "E": {}}
queue, done = [(0, "A")], set()
while (best := heapq.heappop(queue))[1][-1] != "E":
    cost, path = best
    if path[-1] not in done:
        done.add(path[-1])
        for town, length in roads[path[-1]].items():
            heapq.heappush(queue, (cost + length, path + town))
print(best)

# %% order build steps
from graphlib import CycleError, TopologicalSorter
print(list(TopologicalSorter({"ship": ["test", "docs"], "test": ["build"], "docs": ["build"]}).static_order()))
try:
    TopologicalSorter({"a": "b", "b": "a"}).prepare()
except CycleError as error:
    print(error.args[1])

# %% pack a knapsack
best = [(0, ())] * 16
for name, weight, worth in [("tent", 7, 9), ("stove", 3, 5), ("rope", 2, 2), ("food", 6, 10), ("book", 1, 1)]:
    for room in range(15, weight - 1, -1):
        best[room] = max(best[room], (best[room - weight][0] + worth, best[room - weight][1] + (name,)))
print(best[-1])

# %% measure an edit distance
from functools import cache
@cache
def distance(a, b):
    if not a or not b:
        return len(a + b)
    return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))
print(distance("intention", "execution"), distance.cache_info())

# %% place eight queens
def place(rows=()):
    if len(rows) == 8:
        yield rows
    for c in range(8):
        if all(c != q and abs(c - q) != len(rows) - r for r, q in enumerate(rows)):
            yield from place(rows + (c,))
found = list(place())
print(len(found), found[0])

# %% walk a maze
from collections import deque
maze = ["S..#....", ".#.#.##.", ".#...#..", ".####.#.", "......#E"]
queue, seen = deque([(0, 0, "")]), {(0, 0)}
while queue:
    y, x, path = queue.popleft()
    if maze[y][x] == "E":
        print(len(path), path)
    for step, v, u in [("D", y + 1, x), ("U", y - 1, x), ("R", y, x + 1), ("L", y, x - 1)]:
        if 0 <= v < 5 and 0 <= u < 8 and maze[v][u] != "#" and (v, u) not in seen:
            seen.add((v, u))
            queue.append((v, u, path + step))

# %% try out an LRU cache
from collections import OrderedDict
cache, hits = OrderedDict(), 0
for key in "abcabdaebcfa":
    hits += key in cache
    cache[key] = True
    cache.move_to_end(key)
    if len(cache) > 3:
        cache.popitem(last=False)
print(hits, list(cache))

# %% complete words from a trie
trie = {}
for word in ["car", "cart", "care", "cat", "dog"]:
    node = trie
    for c in word + "$":
        node = node.setdefault(c, {})
def words(node, prefix):
    return [w for c, rest in node.items() for w in ([prefix] if c == "$" else words(rest, prefix + c))]
print(words(trie["c"]["a"]["r"], "car"))

# %% evaluate an expression by descent
import operator, re
tokens = re.findall(r"\d+|\S", "2 * (3 + 14) - 18 / (1 + 2)")
LEVELS = [{"+": operator.add, "-": operator.sub}, {"*": operator.mul, "/": operator.truediv}]
def parse(level=0):
    if level == 2:
        token = tokens.pop(0)
        return (parse(), tokens.pop(0))[0] if token == "(" else int(token)
    value = parse(level + 1)
    while tokens and tokens[0] in LEVELS[level]:
        value = LEVELS[level][tokens.pop(0)](value, parse(level + 1))
    return value
print(parse())

# %% span a network cheaply
parent = list(range(6))
def root(x):
    while parent[x] != x:
        parent[x] = x = parent[parent[x]]
    return x
for cost, a, b in sorted([(4, 0, 1), (2, 1, 2), (5, 0, 2), (7, 2, 3), (1, 3, 4), (3, 4, 5), (6, 3, 5)]):
    if root(a) != root(b):
        top = root(b)
        parent[root(a)] = top
        print(a, b, cost)

# %% build a Huffman code
import heapq
from collections import Counter
text = "she sells sea shells"
heap = sorted((n, [(c, "")]) for c, n in Counter(text).items())
while len(heap) > 1:
    (m, left), (n, right) = heapq.heappop(heap), heapq.heappop(heap)
    heapq.heappush(heap, (m + n, [(c, "0" + b) for c, b in left] + [(c, "1" + b) for c, b in right]))
code = dict(heap[0][1])
print(code, sum(len(code[c]) for c in text))

# %% step the game of life
from collections import Counter
cells = {(1, 0), (2, 0), (0, 1), (1, 1), (1, 2)}
for _ in range(60):
    near = Counter((x + i, y + j) for x, y in cells for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    cells = {c for c, n in near.items() if n == 3 or n == 2 and c in cells}
print(len(cells), min(cells), max(cells))

# %% unit-test a bracket checker
import io, unittest
def balanced(text):
    stack = []
    for c in text:
        if c in "([":
            stack.append(c)
        elif c in ")]" and (not stack or stack.pop() + c not in ("()", "[]")):
            return False
    return not stack
class Test(unittest.TestCase):
    def test_nested(self):
        self.assertTrue(balanced("f([1], (2))"))
    def test_crossed(self):
        self.assertFalse(balanced("([)]"))
print(unittest.TextTestRunner(io.StringIO()).run(unittest.defaultTestLoader.loadTestsFromTestCase(Test)))

# %% doctest a run-length coder
import doctest, itertools
def encode(text):
    """
    >>> encode("aaabcc")
    '3a1b2c'
    >>> encode("")
    ''
    """
    return "".join(f"{len(list(run))}{c}" for c, run in itertools.groupby(text))
print(doctest.testmod())

# %% mock a payment client
from unittest.mock import Mock
def charge(client, cents):
    try:
        return client.post("/charge", cents=cents)
    except ConnectionError:
        return client.post("/charge", cents=cents, retry=True)
client = Mock(**{"post.side_effect": [ConnectionError, "paid"]})
print(charge(client, 500), client.post.call_args_list)

# %% fuzz a merge sort against sorted
import random
def merge_sort(xs):
    if len(xs) < 2:
        return xs
    a, b, out = merge_sort(xs[::2]), merge_sort(xs[1::2]), []
    while a and b:
        out.append((a if a[0] <= b[0] else b).pop(0))
    return out + a + b
cases = [[random.randint(-9, 9) for _ in range(random.randrange(30))] for _ in range(200)]
print(all(merge_sort(c[:]) == sorted(c) for c in cases))

# %% tour seven towns
from itertools import pairwise, permutations
from math import dist
towns = [(0, 0), (2, 7), (5, 1), (6, 6), (9, 3), (3, 3), (8, 9)]
length, order = min((round(sum(dist(towns[a], towns[b]) for a, b in pairwise((0, *p, 0))), 6), p) for p in permutations(range(1, 7)))
print(length, order)

# %% solve a word sum
from itertools import permutations
for t, o, g, u in permutations(range(10), 4):
    if t and g and o and (10 * t + o) + (10 * g + o) == 100 * o + 10 * u + t:
        print(f"TO + GO = OUT: {t}{o} + {g}{o} = {o}{u}{t}")

# %% play noughts and crosses perfectly
from functools import lru_cache
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
@lru_cache(None)
def worth(board, me, you):
    if any(board[a] == board[b] == board[c] == you for a, b, c in LINES):
        return -1
    return max((-worth(board[:i] + me + board[i + 1:], you, me) for i in range(9) if board[i] == "."), default=0)
print(worth("X.O......", "X", "O"), worth("X...O....", "X", "O"))

# %% limit a rate with a token bucket
class Bucket:
    def __init__(self, rate, size):
        self.rate, self.size, self.tokens, self.at = rate, size, size, 0
    def allow(self, now):
        self.tokens, self.at = min(self.size, self.tokens + (now - self.at) * self.rate), now
        allowed = self.tokens >= 1
        self.tokens -= allowed
        return allowed
print(list(map(Bucket(2, 3).allow, [0, 0.1, 0.1, 0.2, 0.3, 1.0, 1.1, 5])))

# %% gather coroutines under a limit
import asyncio
async def fetch(gate, n):
    async with gate:
        await asyncio.sleep(0.002)
        return n * n
async def main():
    gate = asyncio.Semaphore(3)
    print(await asyncio.gather(*(fetch(gate, n) for n in range(8))))
asyncio.run(main())

# %% rank pages
links = {"home": ["docs", "blog"], "docs": ["home", "api"], "blog": ["home"], "api": ["docs"]}
rank = dict.fromkeys(links, 0.25)
for _ in range(40):
    rank = {p: 0.0375 + 0.85 * sum(rank[q] / len(out) for q, out in links.items() if p in out) for p in links}
print({p: round(r, 3) for p, r in rank.items()})

# %% move keys on a hash ring
import bisect, hashlib
spot = lambda s: hashlib.md5(s.encode()).digest()
def owners(nodes):
    ring = sorted((spot(f"{n}#{i}"), n) for n in nodes for i in range(50))
    return [ring[bisect.bisect(ring, (spot(f"key{k}"),)) % len(ring)][1] for k in range(1000)]
print(sum(a != b for a, b in zip(owners("abc"), owners("abcd"))), "of 1000 move")

# %% try an argument parser
import argparse
parser = argparse.ArgumentParser(prog="sync")
parser.add_argument("paths", nargs="+")
parser.add_argument("-v", action="count", default=0)
parser.add_argument("--mode", choices=["push", "pull"], default="push")
print(parser.parse_args(["-vv", "a", "b", "--mode", "pull"]), parser.format_usage())

# %% compare the memory of two containers
import sys
from array import array
numbers = list(range(1000))
print(sys.getsizeof(numbers), sys.getsizeof(array("h", numbers)))

# %% recurse down a long chain
import sys
sys.setrecursionlimit(20_000)
children = {n: [n + 1] for n in range(5000)}
def depth(node):
    deepest = 0
    for child in children.get(node, []):
        deepest = max(deepest, depth(child))
    return deepest + 1
print(depth(0))
