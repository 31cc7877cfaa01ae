# {}
# %% {"tier": "wasm"}
import json
import textwrap

json.dumps.calls = 1
json.JSONEncoder.encode.__doc__ = "mine"
json._my_cache = {"a": 1}
with open("settings.py", "w") as file:
    file.write("import textwrap\ntextwrap.wrap.__defaults__ = (3,)\n")
__import__("settings")

# %% {"moved": {"by": "replay", "whole": true}, "stdout": "1 mine {'a': 1} ['a b', 'c']\n"}
open("/proc/version").close()
print(json.dumps.calls, json.JSONEncoder.encode.__doc__, json._my_cache, textwrap.wrap("a b c"))
