"""What a cell has that a script has not: `!` and `%` lines, and `IPython.display`."""

from __future__ import annotations

import builtins
import linecache
import sys
from _ast import PyCF_ONLY_AST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

    from rung_cell.records import Request

CALL = "__import__('importlib').import_module('rung_cell.magics')"


def start() -> None:
    # The usual ones close standard input, which later cells need.
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.meta_path.append(IPythonFinder)


class IPythonFinder:
    """The last finder, so that an installed IPython comes first."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("IPython", "IPython.display") or not _is_asked_by_the_job():
            return None
        from rung_cell import ipython

        return ipython.spec(name)


def _is_asked_by_the_job() -> bool:
    """A library that found IPython would expect all of it."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return not frame.f_code.co_filename.startswith("/usr/")


def to_python(request: Request) -> tuple[str, str]:
    """A cell's source as plain Python, and the name for its tracebacks."""
    text = _decode(request.source, request.fields[b"head"])
    filename = request.filename
    lines_before = int(request.fields[b"line"]) - 1 if request.is_file else -1
    if lines_before < 0:
        filename = f"<cell {request.fields[b'cell'].decode()}>"
        lines = [line + "\n" for line in text.split("\n")]
        linecache.cache[filename] = (len(text), None, lines, filename)
    if "%" in text or "!" in text:
        text = _without_magic(text)
    return "\n" * lines_before + text, filename


def _decode(source: bytes, head: bytes) -> str:
    encoding = "utf-8"
    if b"coding" in head:
        import io
        import tokenize

        encoding = tokenize.detect_encoding(io.BytesIO(head).readline)[0]
    return source.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def _without_magic(text: str) -> str:
    """Rewrites the lines that Python's parser stops at, so that strings are left alone."""
    if text.lstrip().startswith("%%"):
        first, _, body = text.lstrip().partition("\n")
        if first.split()[0] == "%%time":
            return _without_magic(text.replace(first, "%time", 1)) + f"\n{CALL}.stop_timer()"
        return f"{CALL}.cell({first[2:]!r}, {body!r}, globals())"
    lines = text.split("\n")
    while any(map(_parts, lines)) and (number := _first_bad_line("\n".join(lines))):
        index = last = min(number, len(lines)) - 1
        if not (parts := _parts(lines[index])):
            break
        start, command = parts
        while command.endswith("\\") and last + 1 < len(lines):
            last += 1
            command, lines[last] = command[:-1] + lines[last], ""
        lines[index] = _python_for(start, command)
    return "\n".join(lines)


def _parts(line: str) -> tuple[str, str] | None:
    """A line's indentation and any `name =`, and the `!` or `%` command after that."""
    target, _, value = line.partition("=")
    command = (value if target.strip().isidentifier() else line).lstrip()
    if not command.startswith(("!", "%")) or command.startswith("!="):
        return None
    return line[: -len(command)], command


def _python_for(start: str, command: str) -> str:
    name, _, rest = command.partition(" ")
    if name == "%time":
        return f"{start}{CALL}.start_timer()" + (f"; {rest}; {CALL}.stop_timer()" if rest else "")
    return f"{start}{CALL}.line({command!r}, globals() | locals(), {bool(start.strip())})"


def _first_bad_line(text: str) -> int | None:
    import warnings

    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", PyCF_ONLY_AST, True)
    except SyntaxError as error:
        return error.lineno
    return None
