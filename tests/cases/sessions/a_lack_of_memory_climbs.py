# {"options": "--memory 64M"}
# %% {"tier": "wasm"}
kept = [1, 2]

# %% {"value": "([1, 2, 3], 0)", "moved": {"by": "transfer", "whole": true}}
kept.append(3)
# Linux counts only the pages that are written.
zeros = [bytes(20 << 20) for _ in range(4)]
kept, zeros[-1][-1]  # noqa: B018
