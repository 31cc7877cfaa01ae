"""The cell runner's way in, in the VM.

The agent brings each request on the socket 3, after its length, and takes the report on 4. Unless
the request says `once`, it then takes a byte of status, and may bring another.
"""

import _signal
import os
import sys

from rung_cell import generators, installs, runner
from rung_cell.records import Request

# Out of the way of the job's own descriptors.
REPORT = min(1000, os.sysconf("SC_OPEN_MAX") - 2)
REQUESTS = REPORT + 1
INPUT = REPORT - 1
OWN_PROCESS = os.getpid()
# The most bytes that a pipe takes all at once.
PIPE_BUF = 4096


def send(record: bytes) -> None:
    """Writes all of a record. Half of one would hide those after it, so an interrupt waits."""
    if len(record) <= PIPE_BUF:
        return _write_report(record)
    blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, (_signal.SIGINT, _signal.SIGALRM))
        _write_report(record)
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)


def _write_report(record: bytes) -> None:
    # A forked child also leaves through the runner, and a job may close every descriptor.
    try:
        while record and os.getpid() == OWN_PROCESS:
            record = record[os.write(REPORT, record) :]
    except OSError:
        pass


class Input:
    """The descriptor 0, which is the agent's pipe, or `/dev/null` while the work has no input."""

    is_null = False

    @classmethod
    def choose(cls, request: Request) -> None:
        wants_null = b"no_input" in request.fields
        if wants_null == cls.is_null:
            return
        cls.is_null = wants_null
        try:
            if not wants_null:
                os.dup2(INPUT, 0)
                os.close(INPUT)
                return
            # A session may be resumed with an input.
            if b"once" not in request.fields:
                os.dup2(0, INPUT, inheritable=False)
            null = os.open(os.devnull, os.O_RDONLY)
            os.dup2(null, 0)
            os.close(null)
        except OSError:
            # An earlier cell has closed the descriptor.
            pass


def meet_the_job(variables: list[str]) -> None:
    """Makes an interpreter from a template like one that was started for this job."""
    os.chdir("/workspace")
    os.environ.update(variable.partition("=")[::2] for variable in variables)
    generators.reseed_job(os.urandom(32))


def preload(request: Request) -> None:
    """Gets a Python ready for a job, with any modules of a template."""
    installs.watch_folders()
    if request.values(b"module"):
        from rung_cell import preloading, sparing

        sparing.spare(lambda: preloading.load(request))


def serve(request: Request) -> int:
    if request.action == "preload":
        preload(request)
        return 0
    if request.action == "load_stack":
        from rung_stack import linux

        linux.load(request.values(b"module"))
        return 0
    Input.choose(request)
    variables = request.values(b"variable")
    if variables:
        meet_the_job(variables)
    # A snapshot has an OpenSSL in use only if its template has modules.
    if b"woken" in request.fields or (variables and "rung_cell.preloading" in sys.modules):
        from rung_cell import openssl

        openssl.reseed()
    if b"once" not in request.fields:
        generators.watch()
        installs.watch_folders()
    return runner.serve(request, send)


def main() -> int:
    for given, kept in (3, REQUESTS), (4, REPORT):
        os.dup2(given, kept, inheritable=False)
        os.close(given)
    if "seeded" in sys.argv:
        del os.environ["PYTHONHASHSEED"]
    runner.prepare()
    with open(REQUESTS, "rb") as requests:
        while True:
            # An interrupt is for a cell, and one that comes too late is dropped.
            handler = _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
            request = Request(requests.read(int.from_bytes(requests.read(4), "little")))
            if request.action == "close":
                return 0
            try:
                _signal.signal(_signal.SIGINT, handler or _signal.SIG_DFL)
                if b"once" in request.fields:
                    requests.close()
                status = serve(request)
            except KeyboardInterrupt:
                status = runner.INTERRUPTED
            if requests.closed:
                return status
            if os.getpid() != OWN_PROCESS:
                os._exit(status)
            os.write(REQUESTS, bytes([status]))


def release_variables() -> None:
    """Lets Python's end free the job's variables, though a library may hold the runner for ever."""
    runner.State.namespace = None


if __name__ == "__main__":
    try:
        sys.exit(main())
    finally:
        release_variables()
