# {"options": "--memory 128M", "stdout": "45 50\n",
#  "escalation": {"when": "during", "reason": "more memory than wasm has room for…"}}
blocks = [b"x" * (1 << 20) for _ in range(90)]
del blocks[::2]
try:
    print(len(blocks), len(b"x" * (50 << 20)) >> 20)
except MemoryError:
    print("no room")
