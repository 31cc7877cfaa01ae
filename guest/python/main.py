"""The cell runner's way in, in the VM. The agent gives the request on 3 and takes the report on 4."""

import os
import sys

import rung_cell

# Out of the way of the job's own descriptors.
REPORT = 1000


def main() -> int:
    with open(3, "rb") as file:
        request = file.read()
    os.dup2(4, REPORT, inheritable=False)
    os.close(4)
    runner = os.getpid()

    def send(record: bytes) -> None:
        # A forked child also leaves through the runner, and a job may close every descriptor.
        try:
            while record and os.getpid() == runner:
                record = record[os.write(REPORT, record) :]
        except OSError:
            pass

    rung_cell.prepare()
    return rung_cell.run(request, send)


if __name__ == "__main__":
    sys.exit(main())
