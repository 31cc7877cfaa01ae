"""One more Python context, on the image's cell runner. README.md gives the protocol."""

import _signal
import os
import sys

_signal.signal(_signal.SIGINT, _signal.SIG_IGN)
# In place of the working directory, until the runner starts the first cell.
sys.path[0] = "/usr/lib/rung"

import json  # noqa: E402

from main import PyplotWatcher  # noqa: E402
from rung_cell import generators, records, runner  # noqa: E402

MARK = b"\0" + sys.argv[1].encode()
SANDBOX = "".join(sys.argv[2:])
OUTPUT_ROOM = 16 << 20
OWN_PROCESS = os.getpid()
ERROR_PARTS = ("name", "message", "traceback")


def request_for(code: str, number: int, room: int) -> records.Request:
    request = records.Request(b"argument 0\n")
    request.source = code.encode("utf-8", "replace")
    request.is_cell = request.wants_value = True
    request.fields.update({b"cell": b"%d" % number, b"head": b"", b"charts": b""})
    request.fields[b"output_room"] = b"%d" % room
    return request


def reseed() -> None:
    """Keeps this copy of a sandbox from drawing what the others draw."""
    generators.reseed(os.urandom(32))
    try:
        from rung_cell import openssl
    except ImportError:
        # The image of a sandbox that an earlier release paused.
        if "_ssl" in sys.modules:
            sys.modules["_ssl"].RAND_add(os.urandom(32), 32.0)
    else:
        openssl.reseed()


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
        os.write(2, b"rung: the cell's results were cut at the limit\n")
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
    if hasattr(generators, "watch"):
        generators.watch()
    sandbox = SANDBOX
    sys.meta_path.insert(0, PyplotWatcher)
    # The traceback is in the answer.
    sys.excepthook = lambda *error: None
    for number, line in enumerate(open(requests, "rb"), 1):
        cell = json.loads(line)
        if cell.get("sandbox", sandbox) != sandbox:
            sandbox = cell["sandbox"]
            reseed()
        request = request_for(cell["code"], number, cell.get("output_room", OUTPUT_ROOM))
        answer = run_with(cell.get("env") or {}, request)
        text = json.dumps(answer, ensure_ascii=False, separators=(",", ":"))
        send(stderr, MARK + b"\n")
        send(stdout, MARK + text.encode(errors="replace") + b"\n")
    # Threads that a cell left running would keep the process.
    os._exit(0)


main()
