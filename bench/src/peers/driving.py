"""What the drivers in Python share: see mod.rs."""

import json
import sys
import time
from collections.abc import Callable

Run = Callable[[str], str]


def serve(version: str, warm: Run, fresh: Run | None = None) -> None:
    """Each of `warm` and `fresh` runs some code, and gives what that printed."""
    print(json.dumps({"version": version}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, object]
        try:
            run = fresh if request["fresh"] else warm
            if run is None:
                raise NotImplementedError("it has no sandbox")
            start = time.perf_counter()
            stdout = run(request["code"])
            reply = {"seconds": time.perf_counter() - start, "stdout": stdout}
        except Exception as error:
            reply = {"error": (str(error).strip() or repr(error)).splitlines()[-1]}
        print(json.dumps(reply), flush=True)
