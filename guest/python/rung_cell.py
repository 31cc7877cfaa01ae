"""Runs a job's Python source as `python3` would, in any tier, and reports on it.

A request and a report are each a series of records: a key, a space, a length in decimal, a line
feed, and that many bytes. The host's side is tiers/src/runner.rs. Every import here costs each job
in the VM, so those that only a failure needs come late.
"""

from __future__ import annotations

import builtins
import linecache
import os
import sys
from _ast import Expr, Expression, Module, PyCF_ONLY_AST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType, TracebackType

    Send = Callable[[bytes], object]

OWN_FOLDER = "/usr/lib/rung/"
# Characters of each reported text. The host refuses a report over 16 MiB.
MAX_TEXT = 1 << 20


class Request:
    """What to run, and how it was named."""

    def __init__(self, data: bytes) -> None:
        self.source = b""
        self.filename = ""
        self.argv: list[str] = []
        self.wants_value = False
        position = 0
        while position < len(data):
            start = data.index(b"\n", position) + 1
            key, length = data[position:start].split()
            position = start + int(length)
            value = data[start:position]
            if key == b"source":
                self.source = value
            elif key == b"filename":
                self.filename = os.fsdecode(value)
            elif key == b"argument":
                self.argv.append(os.fsdecode(value))
            elif key == b"wants_value":
                self.wants_value = True

    @property
    def is_file(self) -> bool:
        return self.filename.startswith("/")


def run(data: bytes, send: Send) -> int:
    """Runs a request in a new `__main__`, sends the report and gives the exit status."""
    request = Request(data)
    main = _become_main(request)
    try:
        value = _execute(request, vars(main))
    except SystemExit as leaving:
        return _exit_status(leaving.code)
    except BaseException as error:
        return _fail(error, send)
    if request.wants_value and value is not None:
        _record(send, b"value", _safely(repr, value))
    return 0


def _become_main(request: Request) -> ModuleType:
    main = type(sys)("__main__")
    vars(main).update(__annotations__={}, __builtins__=builtins)
    if request.is_file:
        vars(main).update(__file__=request.filename, __cached__=None)
    sys.modules["__main__"] = main
    sys.argv = request.argv
    sys.path[0] = os.path.dirname(request.filename) if request.is_file else ""
    return main


def prepare() -> None:
    """Makes the settings that do not depend on the request."""
    # Bytecode beside a granted module would count as the job's own output.
    sys.dont_write_bytecode = True
    # Lines stream as they are printed, and those before a timeout are not lost.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _execute(request: Request, namespace: dict[str, object]) -> object:
    """Runs the source, and gives its last expression's value if that was asked for."""
    if not request.wants_value:
        exec(_compile(request, request.source, "exec"), namespace)
        return None
    tree = compile(request.source, request.filename, "exec", PyCF_ONLY_AST, dont_inherit=True)
    last = None
    if tree.body and isinstance(statement := tree.body[-1], Expr):
        last = _compile(request, Expression(statement.value), "eval")
        tree.body.pop()
    exec(_compile(request, tree, "exec"), namespace)
    return eval(last, namespace) if last else None


def _compile(request: Request, source: bytes | Module | Expression, mode: str) -> CodeType:
    code: CodeType = compile(source, request.filename, mode, dont_inherit=True)
    if not request.is_file:
        # As `python3 -c` does, so that tracebacks show the lines.
        text = request.source.decode("utf-8-sig", "replace")
        linecache._register_code(code, text, request.filename)  # type: ignore[attr-defined]
    return code


def _exit_status(code: object) -> int:
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF
    print(code, file=sys.stderr)
    return 1


def _fail(error: BaseException, send: Send) -> int:
    if isinstance(error, MemoryError):
        # First, and from constants: there may be no memory for the rest.
        send(b"out_of_memory 0\n")
    import traceback

    _hide_own_frames(error)
    text = "".join(traceback.format_exception(error))
    _record(send, b"error_name", type(error).__name__)
    _record(send, b"error_message", _safely(str, error))
    _record(send, b"error_traceback", text)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as leaving:
        return _exit_status(leaving.code)
    except BaseException as second:
        _hide_own_frames(second)
        second.__context__ = None
        report = "".join(traceback.format_exception(second))
        sys.stderr.write(f"Error in sys.excepthook:\n{report}\nOriginal exception was:\n{text}")
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _hide_own_frames(error: BaseException) -> None:
    """Takes rung's frames out of an exception's traceback, and out of those of its causes."""
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        pending += [current.__cause__, current.__context__]
        kept = []
        link = current.__traceback__
        while link is not None:
            if not link.tb_frame.f_code.co_filename.startswith(OWN_FOLDER):
                kept.append(link)
            link = link.tb_next
        chain: TracebackType | None = None
        for link in reversed(kept):
            link.tb_next, chain = chain, link
        BaseException.with_traceback(current, chain)


def _safely(show: Callable[[object], str], value: object) -> str:
    try:
        return show(value)
    except Exception as error:
        return f"<{type(value).__name__} whose {show.__name__}() raised {type(error).__name__}>"


def _record(send: Send, key: bytes, text: str) -> None:
    if len(text) > MAX_TEXT:
        text = text[:MAX_TEXT] + "…"
    body = text.encode("utf-8", "backslashreplace")
    send(b"%s %d\n%s" % (key, len(body), body))
