# {"stdout": "done\n"}
import array
import asyncio
import csv
import datetime
import decimal
import json
import locale
import os
import platform
import random
import signal
import sqlite3
import struct
import sys
import time
import zoneinfo


def fails(kind, call, *arguments):
    try:
        call(*arguments)
    except kind:
        return True
    return False


assert [struct.calcsize(form) for form in ("l", "N", "P", "bl", "=l")] == [8, 8, 8, 16, 4]
numbers = array.array("l", [-(2**40), 1])
assert (numbers.itemsize, memoryview(numbers).tolist()) == (8, [-(2**40), 1])
assert "abc"[: sys.maxsize] == "abc" and 2**40 in range(2**41)
# The job's own errors, which Linux gives too.
assert fails(IndexError, [].__getitem__, 10**30) and fails(EOFError, input)
assert fails(ModuleNotFoundError, __import__, "no_tier_has_this")
assert fails(RecursionError, json.loads, "[" * 100_000)
sys.set_int_max_str_digits(0)
assert len(str(7**50_000)) == 42255 and decimal.MAX_PREC == 10**18 - 1
assert (csv.field_size_limit(sys.maxsize), csv.field_size_limit()) == (131072, sys.maxsize)
assert random.Random(1.5).random() == random.Random(2**60 + 1).random()

moment = datetime.datetime(987, 3, 4, 15, 6, tzinfo=zoneinfo.ZoneInfo("US/Eastern"))
assert f"{moment:%Y %-d %e %l%P %^b %Z}" == "987 4  4  3pm MAR LMT"
assert (
    time.strftime("%c %s %Z %z %Q", time.gmtime(60)) == "Thu Jan  1 00:01:00 1970 60 GMT +0000 %Q"
)
assert (platform.system(), platform.machine(), os.cpu_count()) == ("Linux", "x86_64", 1)
assert signal.getsignal(signal.SIGPIPE) is signal.SIG_IGN == 1
before = locale.setlocale(locale.LC_ALL)
assert before.startswith("LC_CTYPE=C.UTF-8;LC_NUMERIC=C;") and before.endswith("IDENTIFICATION=C")
assert locale.setlocale(locale.LC_ALL, "") == locale.setlocale(locale.LC_TIME) == "C.UTF-8"
assert locale.setlocale(locale.LC_ALL, before) == before

one, other = sqlite3.connect("shared.db"), sqlite3.connect("shared.db", timeout=0)
assert one.execute("pragma journal_mode = wal").fetchone() == ("wal",)
one.execute("create table t (n)")
one.execute("insert into t values (1)")
assert other.execute("select count(*) from t").fetchone() == (0,)
assert fails(sqlite3.OperationalError, other.execute, "insert into t values (2)")

print(await asyncio.sleep(0.01, "done"))  # noqa: F704
