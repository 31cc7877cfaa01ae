# {}
# %% {"tier": "wasm"}
import json
import sqlite3

# A replay draws other numbers, and nothing can change those inside a generator.
rows = sqlite3.connect(":memory:").execute("values (random()), (random())").fetchall()
kept, squares = [1], (n * n for (n,) in rows)
next(squares)
json.patched = True
log = open("log.txt", "w")
log.write("written")

# %% {"moved": {"by": "replay", "whole": false, "lost": ["squares"]}}
import socket  # noqa: F401

log.close()
assert kept == [1] and json.patched and open("log.txt").read() == "written"

# %% {"status": "error", "error": {"name": "NameError"}}
squares  # noqa: B018
