"""One more Python context, on the image's cell runner. README.md gives the protocol."""

import _signal
import os
import sys

_signal.signal(_signal.SIGINT, _signal.SIG_IGN)
# In place of the working directory, until the runner starts the first cell.
sys.path[0] = "/usr/lib/rung"

import json  # noqa: E402

from main import PyplotWatcher  # noqa: E402
from rung_cell import records, runner  # noqa: E402

MARK = b"\0" + sys.argv[1].encode()
OUTPUT_ROOM = 16 << 20
OWN_PROCESS = os.getpid()
ERROR_PARTS = ("name", "message", "traceback")


def request_for(code: str, number: int) -> records.Request:
    request = records.Request(b"argument 0\n")
    request.source = code.encode("utf-8", "replace")
    request.is_cell = request.wants_value = True
    request.fields.update({b"cell": b"%d" % number, b"head": b"", b"charts": b""})
    request.fields[b"output_room"] = b"%d" % OUTPUT_ROOM
    return request


def run(request: records.Request) -> dict[str, object]:
    report: list[bytes] = []
    try:
        try:
            _signal.signal(_signal.SIGINT, _signal.default_int_handler)
            status = runner.serve(request, report.append)
        finally:
            _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    except KeyboardInterrupt:
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
        status = runner.INTERRUPTED
    if os.getpid() != OWN_PROCESS:
        os._exit(status)
    found = [(key.decode(), body.decode()) for key, body in records.parse(b"".join(report))]
    fields = dict(found)
    if "outputs_cut" in fields:
        os.write(2, b"rung: some outputs were dropped: a cell may have %d bytes\n" % OUTPUT_ROOM)
    error = None
    if "error_name" in fields:
        error = {part: fields.get(f"error_{part}", "") for part in ERROR_PARTS}
    elif status == runner.INTERRUPTED:
        error = {"name": "KeyboardInterrupt", "message": "", "traceback": ""}
    elif status:
        error = {"name": "SystemExit", "message": str(status), "traceback": ""}
    outputs = [json.loads(body) for key, body in found if key == "output"]
    return {"value": fields.get("value"), "outputs": outputs, "error": error}


def run_with(env: dict[str, str], request: records.Request) -> dict[str, object]:
    earlier = {}
    try:
        for name, value in env.items():
            old, os.environ[name] = os.environ.get(name), value
            earlier[name] = old
    except (OSError, ValueError) as cause:
        error = {"name": "ValueError", "message": f"cannot set {name!r}: {cause}", "traceback": ""}
        return {"value": None, "outputs": [], "error": error}
    else:
        return run(request)
    finally:
        for name, old in earlier.items():
            if old is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = old


def send(descriptor: int, data: bytes) -> None:
    os.set_blocking(descriptor, True)
    while data:
        data = data[os.write(descriptor, data) :]


def main() -> None:
    # A cell may close or redirect the usual three, and may have a main.py of its own.
    requests, stdout, stderr = map(os.dup, range(3))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    del sys.modules["main"]
    runner.prepare()
    sys.meta_path.insert(0, PyplotWatcher)
    # The traceback is in the answer.
    sys.excepthook = lambda *error: None
    for number, line in enumerate(open(requests, "rb"), 1):
        cell = json.loads(line)
        answer = run_with(cell.get("env") or {}, request_for(cell["code"], number))
        send(stderr, MARK + b"\n")
        send(stdout, MARK + json.dumps(answer).encode() + b"\n")
    # Threads that a cell left running would keep the process.
    os._exit(0)


main()
