# {"options": "--tier wasm", "stdin": "one\ntwo\n"}
# %%
import os
import random
import time

items, file = [random.random(), time.time()], open("data", "w+")
file.write("a" * 5000)
file.flush()
text = repr(items)

# %% {"status": "unsupported", "files": []}
items.append(input())
file.seek(0)
file.write("b" * 9000)
file.close()
os.remove("data")
os.fork()

# %% {"stdout": "one\n"}
print(input())
assert repr(items) == text and file.tell() == 5000 and open("data").read() == "a" * 5000
# Slow enough for the worker to copy memory, and not repeat the cell.
while time.process_time() < 0.5:
    items[2:] = [items[0]] * 1000

# %% {"status": "unsupported"}
items.clear()
input()
os.fork()

# %% {"value": "(1002, 'two', 5000)"}
len(items), input(), file.tell()
