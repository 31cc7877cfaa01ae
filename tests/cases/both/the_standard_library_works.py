# {"stdout": "at exit\nfinalised\n", "stderr": ""}
import asyncio
import atexit
import bz2
import datetime
import decimal
import functools
import hashlib
import json
import lzma
import queue
import sqlite3
import time
import unicodedata
import zlib
import zoneinfo
from xml.etree import ElementTree

data = b"rung " * 1000
for codec in (zlib, bz2, lzma):
    assert codec.decompress(codec.compress(data)) == data
assert zlib.crc32(b"abc") == 0x352441C2
assert hashlib.sha256(b"abc").hexdigest().startswith("ba7816bf")
assert hashlib.new("sha3_256", b"abc").hexdigest().startswith("3a985da7")
assert str(decimal.Decimal(1) / 7) == "0.1428571428571428571428571429"
query = "select json_extract('{\"a\": 9}', '$.a'), sqrt(16), sum(1) over ()"
assert sqlite3.connect(":memory:").execute(query).fetchone() == (9, 4.0, 1)
assert ElementTree.fromstring("<a b='é'/>").get("b") == "é"
assert "日本".encode("shift_jis") == b"\x93\xfa\x96{" and unicodedata.name("é").endswith("ACUTE")
summer = datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
assert summer.isoformat() == "2024-07-01T00:00:00+02:00"
assert time.time() > 1.7e9 and 0 <= time.process_time() < 300


async def later(value, delay):
    await asyncio.sleep(delay)
    return value


async def both():
    return await asyncio.gather(later(1, 0.02), later(2, 0.01))


assert asyncio.run(both()) == [1, 2]
try:
    queue.Queue().get(timeout=0.01)
    raise AssertionError("an empty queue gave something")
except queue.Empty:
    pass


@functools.cache
def depth(n):
    return n and depth(n - 1) + 1


assert depth(900) == 900
try:
    json.loads("[" * 100_000)
    raise AssertionError("no limit on recursion")
except RecursionError:
    pass


class Last:
    def __del__(self):
        print("finalised")


last = Last()
atexit.register(print, "at exit")
