"""The cell runner's way in, in the VM.

The agent gives the request on 3 and takes the report on 4. With the argument `cells`, 3 is a socket
that brings each request after its length, and takes a byte of status.
"""

import _signal
import os
import sys

from rung_cell import runner
from rung_cell.records import Request

# Out of the way of the job's own descriptors.
REPORT, REQUESTS = 1000, 1001
OWN_PROCESS = os.getpid()


def send(record: bytes) -> None:
    # A forked child also leaves through the runner, and a job may close every descriptor.
    try:
        while record and os.getpid() == OWN_PROCESS:
            record = record[os.write(REPORT, record) :]
    except OSError:
        pass


class PyplotWatcher:
    """Finds nothing, and hears when pyplot is imported."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "matplotlib.pyplot":
            from rung_cell import plots

            plots.install()


def serve_cells() -> int:
    with open(REQUESTS, "rb") as requests:
        while True:
            # An interrupt is for a cell, and one that comes too late is dropped.
            handler = _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
            request = Request(requests.read(int.from_bytes(requests.read(4), "little")))
            if request.action == "close":
                return 0
            try:
                _signal.signal(_signal.SIGINT, handler or _signal.SIG_DFL)
                status = runner.serve(request, send)
            except KeyboardInterrupt:
                status = runner.INTERRUPTED
            if os.getpid() != OWN_PROCESS:
                os._exit(status)
            os.write(REQUESTS, bytes([status]))


def main() -> int:
    for given, kept in (3, REQUESTS), (4, REPORT):
        os.dup2(given, kept, inheritable=False)
        os.close(given)
    if "seeded" in sys.argv:
        del os.environ["PYTHONHASHSEED"]
    runner.prepare()
    sys.meta_path.insert(0, PyplotWatcher)
    if "cells" in sys.argv:
        return serve_cells()
    with open(REQUESTS, "rb") as file:
        request = Request(file.read())
    return runner.serve(request, send)


if __name__ == "__main__":
    sys.exit(main())
