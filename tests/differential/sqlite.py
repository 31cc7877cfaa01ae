"""Prints how SQLite turns floats into text and back, and the files that it keeps."""

import os
import random
import sqlite3
import struct

chance = random.Random(2)
numbers = [chance.random() for _ in range(999)]
numbers += [chance.uniform(-1, 1) * 10 ** chance.randint(-30, 30) for _ in range(999)]
numbers += [struct.unpack("d", chance.randbytes(8))[0] for _ in range(999)]
numbers += [0.0, 0.1, 2.5, 1e19, 1e29, 1e119, 1e-97, 5e-324, 1.7976931348623157e308]

database = sqlite3.connect(":memory:")
query = """select quote(?1), cast(?1 as text), printf('%!.25g %.3f', ?1, ?1), round(?1, 4),
    cast(?2 as real), cast(?3 as real), json_array(?1)"""
for number in numbers:
    print(*database.execute(query, [number, repr(number), f"{number:.25e}"]))
print(*database.execute("select 1e308, 1.8e308, 1e-400, 1e9999, 1e-9999, 4.9e-324"))

database = sqlite3.connect("log.db")
database.execute("pragma journal_mode = wal")
with database:
    database.execute("create table t as select 1")
print(sorted((name, os.path.getsize(name)) for name in os.listdir() if name.startswith("log")))
database.close()
print([name for name in os.listdir() if name.startswith("log")])
