# {"options": "--memory 32M", "status": "out_of_memory",
#  "escalation": {"when": "during", "reason": "more memory than wasm has room for…"}}

# Its size in bytes overflows in wasm, so no allocation is even tried.
zeros = [0] * 600_000_000
