"""Serves requests: a whole job, or each cell of a session."""

from __future__ import annotations

import builtins
import linecache
import os
import sys
from _ast import Expr, Expression, PyCF_ALLOW_TOP_LEVEL_AWAIT, PyCF_ONLY_AST

from rung_cell import folders, generators, import_hooks
from rung_cell.records import Request, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import CodeType
    from typing import Any

    from rung_cell.records import Send

INTERRUPTED = 130
CO_COROUTINE = 0x80
# The flags of the `__future__` features that still change anything: `annotations` and
# `barry_as_FLUFL`.
FUTURE_FLAGS = 0x1000000 | 0x400000


class State:
    """What lasts from one request to the next."""

    # The job's `__main__`, once it has one.
    namespace: dict[str, Any] | None = None
    # The compiler flags that earlier cells have imported from `__future__`.
    future_flags = 0
    # The module of that name, in a session.
    notebook: Any = None
    # IPython's shell, once a cell has needed it.
    shell: Any = None
    # What stops watching the streams and the display ids, at a request's end.
    finish_outputs: Callable[[], None] | None = None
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
    import_hooks.install()


def display(*objects: object, **options: Any) -> object:
    """Shows each object in the richest forms that it has."""
    from rung_cell import outputs

    return outputs.display(*objects, **options)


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
        if former:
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
        if request.is_cell:
            State.notebook.run(request, namespace)
        else:
            _run_script(request, namespace)
        status = 0
    except SystemExit as leaving:
        status = exit_status(leaving.code)
    except BaseException as error:
        from rung_cell.failure import report

        status = report(error, send)
    if "matplotlib.pyplot" in sys.modules:
        from rung_cell import plots

        plots.show_the_rest()
    if State.finish_outputs:
        State.finish_outputs()
    if request.is_cell:
        State.notebook.finish(request, send)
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


def _run_script(request: Request, namespace: dict[str, Any]) -> None:
    filename = request.filename
    if request.wants_value:
        codes = compile_with_value(request.source, filename)
    else:
        codes = [compile(request.source, filename, "exec", PyCF_ALLOW_TOP_LEVEL_AWAIT, True)]
    if not request.is_file and hasattr(linecache, "_register_code"):
        # As `python3 -c` does, so that tracebacks show the lines. An OCI image's may be older.
        lines = request.source.decode("utf-8", "replace").removeprefix("\ufeff")
        for code in codes:
            linecache._register_code(code, lines, filename)
    value = execute(codes, namespace)
    if value is not None:
        report_value(value)


def compile_with_value(source: str | bytes, filename: str) -> list[CodeType]:
    """The last of the codes gives the last expression's value. A `;` after a cell's hides it."""
    flags = PyCF_ALLOW_TOP_LEVEL_AWAIT | State.future_flags
    tree = compile(source, filename, "exec", flags | PyCF_ONLY_AST, True)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, Expr) or (isinstance(source, str) and _is_hidden(last, source)):
        return [compile(tree, filename, "exec", flags, True)]
    del tree.body[-1]
    codes = [compile(tree, filename, "exec", flags, True)] if tree.body else []
    return [*codes, compile(Expression(last.value), filename, "eval", flags, True)]


def _is_hidden(last: Any, text: str) -> bool:
    if ";" not in text:
        return False
    line = text.split("\n")[last.end_lineno - 1].encode()
    return bool(line[last.end_col_offset :].lstrip().startswith(b";"))


def execute(codes: list[CodeType], namespace: dict[str, Any]) -> object:
    """Runs one or two codes, and returns what the last gives."""
    if (codes[0].co_flags | codes[-1].co_flags) & CO_COROUTINE:
        from rung_cell import event_loop

        return event_loop.run(_await_each(codes, namespace))
    for code in codes:
        value = eval(code, namespace)
    return value


async def _await_each(codes: list[CodeType], namespace: dict[str, Any]) -> object:
    for code in codes:
        value = eval(code, namespace)
        if code.co_flags & CO_COROUTINE:
            value = await value
    return value


def report_value(value: object) -> None:
    """Sends a last expression's `repr`, and its rich forms if outputs are wanted."""
    text = safely(repr, value)
    write_text(State.send, b"value", text)
    if b"output_room" in State.request.fields and type(value).__module__ != "builtins":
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
