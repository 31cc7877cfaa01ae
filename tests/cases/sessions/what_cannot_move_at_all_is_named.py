# {}
# %% {"tier": "wasm"}
import json

kept, squares = [1], (n * n for n in range(9))
json.patched = True
log = open("log.txt", "w")
log.write("written")
# A replay cannot print this again.
print(id(kept))

# %% {"moved": {"by": "transfer", "whole": false, "lost": ["log", "squares", "json.patched"]}}
import socket  # noqa: F401

assert kept == [1] and open("log.txt").read() == "written"

# %% {"status": "error", "error": {"name": "NameError"}}
squares  # noqa: B018
