# {"options": "--timeout 500ms"}
# %%
import asyncio
import threading
import time

x = 1

# %% {"status": "timeout", "restarted": false}
while True:
    pass

# %% {"status": "timeout", "restarted": false}
time.sleep(99)

# %% {"status": "timeout", "restarted": false}
threading.Event().wait()

# %% {"status": "timeout", "restarted": false}
await asyncio.sleep(99)  # noqa: F704

# %% {"value": "1"}
x  # noqa: B018

# %% {"status": "timeout", "restarted": true}
while True:
    try:
        time.sleep(99)
    except KeyboardInterrupt:
        pass

# %% {"value": "False", "tier": "wasm"}
"x" in globals()  # noqa: B015
