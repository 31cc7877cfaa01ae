# Data wrangling with the standard library. Each cell is a job of its own: see docs/benchmark.md.

# %% flatten nested JSON
import json
def flatten(value, path=""):
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value
print(dict(flatten(json.loads('{"user": {"name": "Io", "tags": ["a", "b"]}, "ok": null}'))))

# %% total a CSV by region
import csv, io
from collections import defaultdict
totals = defaultdict(float)
for row in csv.DictReader(io.StringIO('region,amount\nnorth,"1,200.50"\nsouth,80\nnorth,19.5\n')):
    totals[row["region"]] += float(row["amount"].replace(",", ""))
print(dict(totals))

# %% merge settings deeply
import pprint
def merge(base, over):
    return {k: merge(base[k], over[k]) if isinstance(base.get(k), dict) and isinstance(over.get(k), dict)
            else over.get(k, base.get(k)) for k in base | over}
pprint.pp(merge({"db": {"host": "a", "port": 1}, "debug": False}, {"db": {"port": 2}, "log": ["x"]}), width=40)

# %% read a pyproject file
import tomllib
project = tomllib.loads('[project]\nname = "demo"\ndependencies = ["httpx>=0.27", "rich"]\n[tool.x]\nsince = 2024-02-01')
print(project["project"]["dependencies"], repr(project["tool"]["x"]["since"]))

# %% turn an RSS feed into JSON
import json
import xml.etree.ElementTree as ET
feed = ET.fromstring("<rss><channel><item><title>One &amp; two</title><guid>1</guid></item><item><title>Three</title></item></channel></rss>")
print(json.dumps([{child.tag: child.text for child in item} for item in feed.iter("item")], indent=1))

# %% remove duplicate contacts
contacts = [("Ann Lee", "ANN@x.test ", 1), ("A. Lee", "ann@x.test", 4), ("Bo", "bo@y.test", 2)]
latest = {}
for name, email, version in sorted(contacts, key=lambda c: c[2]):
    latest[email.strip().lower()] = name
print(latest)

# %% join orders to customers
customers = {1: "Ada", 2: "Ben", 3: "Cy"}
orders = [{"customer": 1, "sum": 30}, {"customer": 4, "sum": 9}, {"customer": 1, "sum": 12}]
print([(customers.get(o["customer"], "?"), o["sum"]) for o in orders])
print("no orders:", [customers[i] for i in sorted(customers.keys() - {o["customer"] for o in orders})])

# %% pivot long rows to wide
rows = [("jan", "tea", 3), ("jan", "coffee", 5), ("feb", "tea", 4), ("mar", "cocoa", 1)]
columns = sorted({r[1] for r in rows})
cells = {(m, p): n for m, p, n in rows}
print("   ", *(f"{c:>7}" for c in columns))
for month in dict.fromkeys(r[0] for r in rows):
    print(month, *(f"{cells.get((month, c), '-'):>7}" for c in columns))

# %% validate records against a schema
schema = {"id": int, "email": str, "score": (int, float)}
for n, record in enumerate([{"id": 1, "email": "a@b", "score": 2.5}, {"id": "2", "score": None, "x": 0}]):
    problems = [f"{k} is {type(record[k]).__name__}" if k in record else f"no {k}"
                for k, kind in schema.items() if not isinstance(record.get(k), kind)]
    print(n, problems or "ok")

# %% guess a CSV dialect
import csv
sample = "name;price;stock\n'Tea; green';3,50;12\n'Rye';2,10;0\n"
dialect = csv.Sniffer().sniff(sample)
print(repr(dialect.delimiter), list(csv.reader(sample.splitlines(), dialect)))

# %% serialise dataclasses
import json
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum, auto
class State(StrEnum):
    OPEN = auto()
    DONE = auto()
@dataclass(frozen=True, order=True)
class Ticket:
    priority: int
    state: State = State.OPEN
    tags: list[str] = field(default_factory=list)
print(json.dumps([asdict(t) for t in sorted([Ticket(2), replace(Ticket(1), state=State.DONE)])]))

# %% rewrite an INI file
import configparser, sys
config = configparser.ConfigParser()
config.read_string("[DEFAULT]\nroot=/srv\n[web]\nlogs=%(root)s/log\nsecure=yes")
config["worker"] = {"count": "4"}
print(config["web"]["logs"], config.getboolean("web", "secure"))
config.write(sys.stdout)

# %% find outliers by quartiles
import statistics
latency = [102, 98, 110, 105, 97, 480, 101, 99, 12, 104, 108]
q1, _, q3 = statistics.quantiles(latency)
print(q1, q3, [x for x in latency if not q1 - 1.5 * (q3 - q1) <= x <= q3 + 1.5 * (q3 - q1)])

# %% smooth a series with gaps
from collections import deque
window, last = deque(maxlen=3), None
for reading in [20.1, None, 20.9, 22.4, None, None, 19.8]:
    last = last if reading is None else reading
    window.append(last)
    print(round(sum(window) / len(window), 2), end=" ")

# %% compare two API responses
def changes(a, b, at="$"):
    if isinstance(a, dict) and isinstance(b, dict):
        return [c for k in sorted(a.keys() | b.keys()) for c in changes(a.get(k), b.get(k), f"{at}.{k}")]
    return [] if a == b else [f"{at}: {a!r} -> {b!r}"]
print(*changes({"v": 1, "plan": {"seats": 5, "trial": True}}, {"v": 1, "plan": {"seats": 8}, "new": []}), sep="\n")

# %% split a bill to the cent
from decimal import ROUND_DOWN, Decimal
total, weights = Decimal("100.00") * Decimal("1.0825"), [1, 1, 1, 3]
shares = [(total * w / sum(weights)).quantize(Decimal("0.01"), ROUND_DOWN) for w in weights]
shares[-1] += total.quantize(Decimal("0.01")) - sum(shares)
print(*shares, sum(shares))

# %% plan subnets
import ipaddress
network = ipaddress.ip_network("10.20.0.0/22")
for subnet in network.subnets(new_prefix=24):
    print(subnet, subnet.num_addresses - 2, ipaddress.ip_address("10.20.2.77") in subnet)

# %% unpack a binary header
import struct
header = bytes.fromhex("89504e470d0a1a0a0000000d49484452000002800000016808060000")
print(header[1:4], dict(zip(["width", "height", "depth", "colour"], struct.unpack_from(">IIBB", header, 16))))

# %% build a tree from parent ids
rows = [(1, None, "Shop"), (2, 1, "Food"), (3, 1, "Tools"), (4, 2, "Bread"), (5, 4, "Rye")]
def show(parent=None, depth=0):
    for key, above, name in rows:
        if above == parent:
            print("|  " * depth + name)
            show(key, depth + 1)
show()

# %% work out a funnel from JSON lines
import json
lines = [json.dumps({"user": u, "step": s}) for u in range(2000) for s, n in [("view", 1), ("cart", 3), ("pay", 12)] if u % n == 0]
users = {}
for event in map(json.loads, lines):
    users.setdefault(event["step"], set()).add(event["user"])
for step, who in users.items():
    print(f"{step:5} {len(who):5} {len(who) / len(users['view']):.1%}")

# %% generate fake test users
import random, uuid
random.seed(11)
for _ in range(3):
    name = random.choice(["mia", "noor", "theo"]) + str(random.randint(10, 99))
    print(uuid.uuid5(uuid.NAMESPACE_DNS, name), name, random.sample(["read", "write", "admin"], 2))

# %% pick the newest compatible version
versions = ["1.9.2", "1.10.0", "2.0.0-rc1", "1.10.3", "0.9.9", "2.1.0"]
stable = [tuple(map(int, v.split("."))) for v in versions if "-" not in v]
print(".".join(map(str, max(v for v in stable if (1, 4) <= v < (2,)))))

# %% draw a histogram of marks
from bisect import bisect
from collections import Counter
marks = [55, 91, 78, 62, 88, 70, 69, 95, 81, 43, 77, 84]
grades = Counter("FDCBA"[bisect([60, 70, 80, 90], m)] for m in marks)
for grade in "ABCDF":
    print(grade, "█" * grades[grade])

# %% read fixed-width bank records
from collections import namedtuple
Entry = namedtuple("Entry", "day payee cents")
lines = ["20240105GROCER      -0004250", "20240107SALARY      +0210000"]
entries = [Entry(l[:8], l[8:20].strip().title(), int(l[20:])) for l in lines]
print(entries, f"{sum(e.cents for e in entries) / 100:+,.2f}")

# %% dispatch events by shape
for event in [{"type": "click", "at": [3, 4]}, {"type": "key", "key": "q", "ctrl": True}, [1]]:
    match event:
        case {"type": "click", "at": [x, y]}:
            print("click", x, y)
        case {"type": "key", **rest}:
            print("key", rest)
        case _:
            print("unknown", event)

# %% score a classifier
truth = [1, 0, 1, 1, 0, 0, 1, 0, 1, 1]
guess = [1, 0, 0, 1, 1, 0, 1, 0, 1, 0]
hits = sum(t and g for t, g in zip(truth, guess))
precision, recall = hits / sum(guess), hits / sum(truth)
print(f"{precision=:.2f} {recall=:.2f} f1={2 * precision * recall / (precision + recall):.2f}")
