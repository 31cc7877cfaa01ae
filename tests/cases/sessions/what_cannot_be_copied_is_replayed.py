# {"stdin": "one\ntwo\n"}
# %% {"tier": "wasm", "stdout": "one\n"}
import datetime
import json
import logging
import random
import sqlite3
import tempfile
import time
import uuid
from time import monotonic

print(input())
squares = (n * n for n in range(9))
log = open("log.txt", "a")
log.write("first ")
database = sqlite3.connect(":memory:")
database.execute("create table t (seen)")
folder = tempfile.TemporaryDirectory()
logging.getLogger("job").setLevel(5)
json.patched = True

# %% {"tier": "wasm"}
next(squares), next(squares)
time.sleep(0.1)
seen = repr([time.time(), monotonic(), uuid.uuid4(), random.random(), datetime.datetime.now()])
database.execute("insert into t values (?)", [seen + folder.name])
print(seen, {"a", "b", "c", "d"}, squares)
addresses = [id(squares)]
alias, text = addresses, str(addresses)

# %% {"status": "error", "error": {"name": "ZeroDivisionError"}}
next(squares) / 0

# %% {"escalation": {"when": "before"}, "moved": {"by": "replay", "whole": true}, "stdout": "two\n"}
import subprocess

print(input())
assert next(squares) == 9 and json.patched and logging.getLogger("job").level == 5
assert database.execute("select * from t").fetchall() == [(seen + folder.name,)]
assert alias is addresses and str(addresses) == text
log.write("second")
log.close()
assert subprocess.check_output(["perl", "-pe", "", "log.txt"]) == b"first second"
