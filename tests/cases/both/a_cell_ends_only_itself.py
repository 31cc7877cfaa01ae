# {}
# %% {"value": "2", "stdout": ""}
import asyncio
import os
import sys

x = 1
x + 1

# %% {"status": "error", "exit_code": 3, "restarted": false}
x += _  # noqa: F821
exit(3)

# %% {"status": "error", "error": {"name": "SyntaxError"}}
exec("(")

# %% {"value": "'slept'"}
task = asyncio.create_task(asyncio.sleep(0.01, "later"))
await asyncio.sleep(0, "slept")  # noqa: F704

# %% {"value": "(3, 'later')", "stdout": "no newline"}
sys.stdout.write("no newline")
x, await task  # noqa: F704

# %% {"status": "error", "exit_code": 4, "restarted": true}
open("stays.txt", "w").close()
os._exit(4)

# %% {"value": "(False, True)", "restarted": false}
"x" in globals(), __import__("os").path.exists("stays.txt")
