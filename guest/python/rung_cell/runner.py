"""Serves requests: a whole job, or each cell of a session."""

from __future__ import annotations

import builtins
import linecache
import os
import sys
from _ast import Expr, Expression, PyCF_ALLOW_TOP_LEVEL_AWAIT, PyCF_ONLY_AST

from rung_cell import folders, generators
from rung_cell.records import Request, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import Runner
    from collections.abc import Callable, Mapping
    from types import CodeType
    from typing import Any

    from rung_cell.records import Send

INTERRUPTED = 130
CO_COROUTINE = 0x80


class State:
    """What lasts from one request to the next."""

    # The job's `__main__`, once it has one.
    namespace: dict[str, Any] | None = None
    # For top-level `await`. Its tasks outlive a cell.
    loop: Runner | None = None
    # The module of that name, in a session.
    notebook: Any
    # In wasm: what hears of each cell's code.
    note_code: Callable[[CodeType], None] | None = None
    # Whether the cells have run before, in wasm.
    is_replay = False
    request: Request
    send: Send


def prepare() -> None:
    """Makes the settings that do not depend on the request."""
    # Bytecode beside a granted module would count as the job's own output.
    sys.dont_write_bytecode = True
    # Lines stream as they are printed, and those before a timeout are not lost.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    vars(builtins).update(display=display)
    folders.spare_large_ones()


def display(*objects: object, **options: Any) -> None:
    """Shows each object in the richest forms that it has."""
    from rung_cell import outputs

    outputs.display(*objects, **options)


def serve(request: Request, send: Send) -> int:
    """Sends the report, and returns the exit status."""
    State.request, State.send = request, send
    if request.action != "run":
        from rung_cell import unpack

        return unpack.serve(request)
    readings = request.fields.get(b"readings")
    if readings is not None:
        from rung_cell.readings import repeat

        repeat(readings, is_first=State.namespace is None, is_cell=request.is_cell)
    if seed := request.fields.get(b"woken"):
        generators.reseed(seed)
    former: dict[str, str | None] = {}
    try:
        try:
            namespace = State.namespace or start(request, request.is_cell)
        except OSError as error:
            from rung_cell.failure import report

            return report(error, send)
        if b"local" in request.fields:
            former = set_variables(dict(it.split("=", 1) for it in request.values(b"local")))
        return _run(request, namespace, send)
    finally:
        set_variables(former)
        if readings is not None:
            repeat(b"")
        if request.is_cell:
            flush((sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))


def set_variables(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns the values that they had."""
    former = {name: os.environ.pop(name, None) for name in variables}
    for name, value in variables.items():
        if value is not None:
            os.environ[name] = value
    return former


def _run(request: Request, namespace: dict[str, Any], send: Send) -> int:
    try:
        value = _execute(request, namespace)
        if value is not None and request.is_cell:
            vars(builtins)["_"] = value
        if value is not None and request.wants_value:
            _report_value(value, request, send)
        status = 0
    except SystemExit as leaving:
        status = exit_status(leaving.code)
    except BaseException as error:
        from rung_cell.failure import report

        status = report(error, send)
    if "matplotlib.pyplot" in sys.modules:
        from rung_cell import plots

        plots.show_the_rest()
    return status


def start(request: Request, is_session: bool) -> dict[str, Any]:
    """Makes a new `__main__`, and returns its namespace."""
    if folder := request.fields.get(b"folder"):
        if State.is_replay:
            # A replay's files lack a folder that a command has made.
            os.makedirs(folder, exist_ok=True)
        os.chdir(os.fsdecode(folder))
    main = sys.modules["__main__"] = type(sys)("__main__")
    namespace = State.namespace = vars(main)
    namespace.update(__annotations__={}, __builtins__=builtins)
    if request.is_file:
        namespace.update(__file__=request.filename, __cached__=None)
    sys.argv = request.values(b"argument")
    sys.path[0] = os.path.dirname(request.filename) if request.is_file else ""
    if b"tool" in request.fields:
        from rung_cell import tools

        namespace.update({name: tools.Tool(name) for name in request.values(b"tool")})
        namespace.update(ToolError=tools.ToolError)
    if is_session:
        from rung_cell import notebook

        State.notebook = notebook
        notebook.start()
    return namespace


def _execute(request: Request, namespace: dict[str, Any]) -> object:
    """Runs the source, and returns its last expression's value if that may be wanted."""
    source: Any = request.source
    filename = request.filename
    if request.is_cell:
        source, filename = State.notebook.to_python(request)
    flags = PyCF_ALLOW_TOP_LEVEL_AWAIT
    last = None
    if request.wants_value or request.is_cell:
        text, source = source, compile(source, filename, "exec", flags | PyCF_ONLY_AST, True)
        is_hushed = request.is_cell and text.rstrip().endswith(";")
        if source.body and isinstance(source.body[-1], Expr) and not is_hushed:
            last = Expression(source.body.pop().value)
    codes = [] if last and not source.body else [compile(source, filename, "exec", flags, True)]
    if last:
        codes.append(compile(last, filename, "eval", flags, True))
    if State.note_code:
        for code in codes:
            State.note_code(code)
    if not request.is_file and not request.is_cell and hasattr(linecache, "_register_code"):
        # As `python3 -c` does, so that tracebacks show the lines. An OCI image's may be older.
        lines = request.source.decode("utf-8", "replace").removeprefix("\ufeff")
        for code in codes:
            linecache._register_code(code, lines, filename)
    if not any(code.co_flags & CO_COROUTINE for code in codes):
        return [eval(code, namespace) for code in codes][-1]
    import asyncio

    loop = State.loop = State.loop or asyncio.Runner()
    try:
        return loop.run(_await_each(codes, namespace))
    finally:
        if not request.is_cell:
            loop.close()


async def _await_each(codes: list[CodeType], namespace: dict[str, Any]) -> object:
    for code in codes:
        value = eval(code, namespace)
        if code.co_flags & CO_COROUTINE:
            value = await value
    return value


def _report_value(value: object, request: Request, send: Send) -> None:
    text = safely(repr, value)
    write_text(send, b"value", text)
    if b"output_room" in request.fields and type(value).__module__ != "builtins":
        from rung_cell import outputs

        outputs.show_result(value, text)


def exit_status(code: object) -> int:
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF
    print(code, file=sys.stderr)
    return 1


def safely(show: Any, value: object) -> str:
    """`repr` or `str`, which a job's class may have broken."""
    try:
        return str(show(value))
    except Exception as error:
        return f"<{type(value).__name__} whose {show.__name__}() raised {type(error).__name__}>"


def flush(streams: Any) -> bool:
    flushed = True
    for stream in streams:
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            flushed = False
    return flushed
