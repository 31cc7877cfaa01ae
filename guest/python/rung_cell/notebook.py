"""Runs a session's cells: plain Python by itself, and notebook syntax through IPython."""

from __future__ import annotations

import builtins
import linecache
import sys
from _ast import PyCF_ALLOW_TOP_LEVEL_AWAIT

from rung_cell import history, installs, notebook_syntax, runner
from rung_cell.runner import FUTURE_FLAGS, State

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from rung_cell.records import Request, Send

# Importing it starts the shell.
SHELL_MODULE = "rung_cell.interactive"
# The host finds the module's name in it, and gives a hint.
NO_IPYTHON = (
    "No module named 'IPython', which notebook syntax (%magic, !command, object?) needs. "
    "rung's own copy needs Python 3.11 with zlib: build the template again with --pip ipython, "
    "or run this cell first: import os; os.system('pip install ipython')"
)


class Session:
    """What lasts from one cell to the next."""

    # The job's `__main__`, whatever it puts in `sys.modules`.
    main: Any
    # The module `event_loop`, once a cell has used asyncio.
    event_loop: Any = None


def start() -> None:
    Session.main = sys.modules["__main__"]
    # The usual ones close standard input, which later cells need.
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    # Later cells need these too, and a dropped wrapper would close what it wraps.
    for stream in sys.__stdout__, sys.__stderr__:
        buffer: Any = stream and stream.buffer
        buffer.close = buffer.flush
    installs.watch_imports()


def run(request: Request, namespace: dict[str, Any]) -> None:
    """Runs a cell and reports its value."""
    text = _decode(request.source, request.fields[b"head"])
    history.add_input(int(request.fields[b"cell"]), text)
    if b"notebook" in request.fields:
        from rung_cell import delivery

        delivery.begin()
    if "_sqlite3" in sys.modules:
        from rung_cell import stale_databases

        stale_databases.drop_caches()
    if Session.event_loop:
        Session.event_loop.catch_up()
    _run(request, text, namespace)
    # Jupyter's loop runs between cells. Here that is at a cell's end, and at the next one's start.
    if Session.event_loop:
        Session.event_loop.catch_up()


def _run(request: Request, text: str, namespace: dict[str, Any]) -> None:
    codes = _compile_if_plain(request, text, namespace)
    if not Session.event_loop and ("asyncio" in text or "asyncio" in sys.modules):
        _share_event_loop(text)
    if codes is None:
        State.shell.run_notebook_cell(text)
        return
    State.future_flags |= codes[0].co_flags & FUTURE_FLAGS
    if State.note_code:
        for code in codes:
            State.note_code(code)
    if State.shell:
        State.shell.run_plain_cell(text, codes)
        return
    value = runner.execute(codes, namespace)
    if value is not None:
        _show_value(request, value)


def finish(request: Request, send: Send) -> None:
    """Ends a cell, whatever its status."""
    installs.report(request, send)


def find_shell() -> Any:
    """IPython's shell, which this starts if need be. It is `None` where there is no IPython."""
    if State.shell or SHELL_MODULE in sys.modules:
        return State.shell
    try:
        without_job_modules(__import__, SHELL_MODULE)
    except ModuleNotFoundError as error:
        if error.name != "IPython":
            raise
    return State.shell


def require_shell() -> Any:
    if shell := find_shell():
        return shell
    raise ModuleNotFoundError(NO_IPYTHON, name="IPython")


def without_job_modules(load: Callable[..., object], *args: object, **options: object) -> None:
    """Loads a part of IPython, for which the job's `code.py` or `profile.py` must not be run."""
    path = sys.path
    sys.path = [entry for entry in path if entry.startswith("/") and not _is_of_the_job(entry)]
    try:
        load(*args, **options)
    finally:
        sys.path = path


def export() -> tuple[dict[str, Any], list[str]]:
    """Returns the settings for `restore`, and the names of what only a replay can bring.

    This uses the interpreter up: it takes out what rung has put among the job's own state.
    """
    unmovable = ["event-loop"] if Session.event_loop and Session.event_loop.withdraw() else []
    if State.shell:
        State.shell.withdraw_names()
    own = {
        "inputs": list(history.inputs),
        "future_flags": State.future_flags,
        "has_shell": State.shell is not None,
        "module_times": dict(State.shell.module_times()) if State.shell else {},
    }
    return {"notebook": own, "outputs": dict(history.outputs)}, unmovable


def restore(exported: dict[str, Any], outputs: dict[int, object]) -> None:
    """Goes on from a session in wasm."""
    State.future_flags = exported["future_flags"]
    history.restore(exported["inputs"], outputs)
    if State.shell:
        State.shell.offer_names()
        # A replay has read files of its own, which are newer than the session's last edit.
        times = State.shell.module_times()
        for name, time in exported["module_times"].items():
            if not str(getattr(sys.modules.get(name), "__file__", "/usr/")).startswith("/usr/"):
                times[name] = time
    elif exported["has_shell"]:
        find_shell()


def _is_of_the_job(entry: str) -> bool:
    is_packages = entry.endswith(("/site-packages", "/dist-packages"))
    return entry.startswith("/workspace") and not is_packages


def _decode(source: bytes, head: bytes) -> str:
    encoding = "utf-8"
    if b"coding" in head:
        import io
        import tokenize

        encoding = tokenize.detect_encoding(io.BytesIO(head).readline)[0]
    return source.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def _compile_if_plain(
    request: Request, text: str, namespace: dict[str, Any]
) -> list[CodeType] | None:
    """Returns `None` for a cell that IPython must run. It starts the shell for one that uses it."""
    if State.shell and State.shell.must_run(text):
        return None
    is_automagic = notebook_syntax.is_automagic(text, namespace)
    try:
        codes = _compile(request, text)
    except SyntaxError:
        if not is_automagic and not notebook_syntax.is_in(text):
            raise
        # Without IPython the traceback then has the syntax error too, which may be a real one.
        require_shell()
        return None
    if is_automagic and not State.shell and find_shell():
        return None
    if not State.shell and notebook_syntax.uses_shell_names(text, codes, namespace):
        find_shell()
    return codes


def _compile(request: Request, text: str) -> list[CodeType]:
    filename = request.filename
    lines_before = int(request.fields[b"line"]) - 1 if request.is_file else -1
    if lines_before < 0:
        filename = history.current_filename()
        lines = [line + "\n" for line in text.split("\n")]
        linecache.cache[filename] = (len(text), None, lines, filename)
    source = "\n" * lines_before + text
    return _compile_without_tree(source, filename) or runner.compile_with_value(source, filename)


def _compile_without_tree(source: str, filename: str) -> list[CodeType] | None:
    """Compiles a cell that is empty, or whose last line is plainly one expression.

    Going through a syntax tree would more than double the time.
    """
    flags = PyCF_ALLOW_TOP_LEVEL_AWAIT | State.future_flags
    body, newline, line = source.rstrip().rpartition("\n")
    if not line:
        return [compile("", filename, "exec", flags, True)]
    start = line.partition("(")[0]
    # A failed try would give an invalid escape's warning twice.
    if not line[0].isalnum() or ";" in line or " " in start or "=" in start or "\\" in source:
        return None
    padding = "\n" * body.count("\n") + newline
    try:
        # The line comes first: if it is a statement, the body's warnings would be given twice.
        last = compile(padding + line, filename, "eval", flags, True)
        # A body that is whole by itself does not go on in the last line.
        return [compile(body, filename, "exec", flags, True), last] if body.strip() else [last]
    except SyntaxError:
        return None


def _share_event_loop(text: str) -> None:
    if "asyncio" in sys.modules or "import" in text:
        from rung_cell import event_loop

        Session.event_loop = event_loop
        event_loop.share()


def _show_value(request: Request, value: object) -> None:
    if hasattr(type(value), "_ipython_display_"):
        find_shell()
    # The cell itself may have started the shell.
    if State.shell:
        State.shell.show_value(value)
        return
    vars(builtins)["_"] = value
    history.add_output(value)
    if request.wants_value:
        runner.report_value(value)
