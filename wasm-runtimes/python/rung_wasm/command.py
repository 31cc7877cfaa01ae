"""`python3` as a command: runs its program and ends as CPython's own `main` does.

src/kernel/interpreters sends the request. The program's first frame is the bottom of its stack.
"""

import atexit
import builtins
import linecache
import logging
import os
import sys
import traceback
from importlib import machinery
from types import CodeType
from typing import Any

import _rung
from rung_cell import failure, runner
from rung_cell.records import Request
from rung_wasm import command_start, installed, kernel, signals
from rung_wasm.climbing import climb
from rung_wasm.command_line import NEED, CommandLine
from rung_wasm.frames import unseen
from rung_wasm.process import Process

# How a request to be a command starts.
REQUEST = b"action 7\ncommand"
CANNOT_OPEN, CANNOT_FLUSH = 2, 120
# The status that stands for an uncaught `KeyboardInterrupt`, after which Python signals itself.
INTERRUPTED = -kernel.SIGINT


class CommandProcess(Process):
    """A process that may also be started as `python3`."""

    @unseen
    def serve(self, data: bytes) -> int:
        if not data.startswith(REQUEST):
            return Process.serve(self, data)
        request = runner.State.request = Request(data)
        _rung.climb_for_memory(True)
        self._start()
        command_start.become_process(request)
        words = request.values(b"argument")
        line = CommandLine(words[:])
        command_start.configure(words, line)
        status = _show_version(line) if "V" in line.switches else _run(line, words[0])
        if "logging" not in sys.modules:
            # It was registered for the snapshot.
            atexit.unregister(logging.shutdown)
        atexit._run_exitfuncs()
        sys.settrace(None)
        sys.setprofile(None)
        is_flushed = _flush_streams()
        for name in ("last_exc", "last_type", "last_value", "last_traceback"):
            vars(sys).pop(name, None)
        # Nothing can be imported from here on, and so a warning is shown in its plainest form.
        vars(sys).update(meta_path=None)
        sys.modules.pop("warnings", None)
        self._finalise()
        runner.flush((sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        if status == INTERRUPTED:
            signals.signal(kernel.SIGINT, kernel.DEFAULT)
            signals.raise_signal(kernel.SIGINT)
            return runner.INTERRUPTED
        return status if is_flushed else CANNOT_FLUSH


def _show_version(line: CommandLine) -> int:
    version = sys.version if line.switches.count("V") > 1 else sys.version.split()[0]
    try:
        os.write(1, f"Python {version}\n".encode())
    except OSError:
        climb("this output of python3 -V", NEED)
    return 0


@unseen
def _run(line: CommandLine, program: str) -> int:
    """Returns the exit status."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    namespace = runner.State.namespace = vars(main)
    namespace.update(__loader__=machinery.BuiltinImporter, __annotations__={})
    namespace.update(__builtins__=builtins)
    path = _absolute(line.subject) if line.mode == "file" else "<stdin>"
    is_package = line.mode == "file" and _has_importer(path)
    if is_package or "P" not in line.switches:
        sys.path.insert(0, path if is_package else _first_folder(line))
    is_source = line.mode in ("file", "stdin") and not is_package
    if is_source:
        try:
            source = _read_source(line.mode, path)
        except OSError as error:
            cause = f"[Errno {error.errno}] {error.strerror}"
            _write_error(f"{program}: can't open file {path!r}: {cause}\n")
            return CANNOT_OPEN
        namespace.update(__file__=path, __cached__=None)
        if line.mode == "file":
            namespace.update(__loader__=machinery.SourceFileLoader("__main__", path))

    uncaught = None
    try:
        if is_source:
            exec(_compile(source, path), namespace)
        elif line.mode == "-c":
            exec(_compile_command(line.subject), namespace)
        elif is_package:
            __import__("runpy")._run_module_as_main("__main__", False)
        else:
            __import__("runpy")._run_module_as_main(line.subject, True)
    except BaseException as error:
        uncaught = error
    if is_source:
        _flush_quietly(vars(sys).get("stderr"))
        _flush_quietly(vars(sys).get("stdout"))
    if isinstance(uncaught, SystemExit):
        return _exit_status(uncaught)
    status = 0 if uncaught is None else _report(uncaught)
    if is_source:
        namespace.pop("__file__", None)
        namespace.pop("__cached__", None)
    return status


def _absolute(path: str) -> str:
    """CPython does not tidy the path of its script."""
    if path in ("", "."):
        return os.getcwd()
    return path if path.startswith("/") else f"{os.getcwd()}/{path}"


def _has_importer(path: str) -> bool:
    """Whether `path` is a folder or an archive, whose `__main__` is then the program."""
    finder: Any = machinery.PathFinder
    return finder._path_importer_cache(path) is not None


def _first_folder(line: CommandLine) -> str:
    if line.mode == "-m":
        return os.getcwd()
    if line.mode == "file":
        return os.path.dirname(os.path.realpath(line.subject))
    return ""


def _read_source(mode: str, path: str) -> bytes:
    if mode == "file" and (path.endswith(".pyc") or path.startswith("/dev/")):
        climb(f"running {path}", NEED)
    if mode == "stdin" and sys.stdin is None:
        climb("python3 with no input", NEED)
    with open(path if mode == "file" else 0, "rb", 0, closefd=mode == "file") as file:
        source = file.read()
    # The tokenizer takes a file in another encoding otherwise than it takes bytes.
    head = b"".join(source.split(b"\n", 2)[:2]).lower()
    is_declared = b"coding" in head and b"utf-8" not in head
    if is_declared or 0 in source or source.decode(errors="ignore").encode() != source:
        climb("a program that is not in UTF-8", NEED)
    return source


@unseen
def _compile(source: bytes, path: str) -> CodeType:
    try:
        return compile(source, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        if not _is_shown_alike(error, source):
            climb("this syntax error", NEED)
        raise


def _is_shown_alike(error: SyntaxError, source: bytes) -> bool:
    """From a file, an error looks different if it spans lines or is at the very end."""
    if not error.lineno or not error.offset or error.end_lineno != error.lineno:
        return False
    text = (error.text or "").rstrip("\r\n")
    is_on_last_line = error.lineno > source.rstrip().count(b"\n")
    is_at_end = is_on_last_line and error.text is not None and not 0 < error.offset <= len(text)
    return not is_at_end and "\n" not in text


@unseen
def _compile_command(text: str) -> CodeType:
    if text.encode(errors="ignore").decode() != text:
        climb("a program that is not in UTF-8", NEED)
    code = compile(text + "\n", "<string>", "exec", dont_inherit=True)
    vars(linecache)["_register_code"](code, text + "\n", "<string>")
    return code


@unseen
def _report(error: BaseException) -> int:
    """Shows an uncaught exception, and returns the exit status."""
    installed.climb_if_doubtful(error)
    failure.hide_own_frames(error)
    details = type(error), error, error.__traceback__
    vars(sys).update(zip(("last_type", "last_value", "last_traceback"), details, strict=True))
    sys.last_exc = error
    try:
        sys.excepthook(*details)
    except SystemExit as leaving:
        return _exit_status(leaving)
    except BaseException:
        climb("an error in sys.excepthook", NEED)
    return INTERRUPTED if type(error) is KeyboardInterrupt else 1


@unseen
def _exit_status(leaving: SystemExit) -> int:
    code = leaving.code
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF if -(2**63) <= code < 2**63 else 0xFF
    try:
        _write_error(str(code))
    except Exception:
        climb("this exit status", NEED)
    _write_error("\n")
    return 1


@unseen
def _write_error(text: str) -> None:
    try:
        sys.stderr.write(text)
    except Exception:
        climb("a message that sys.stderr does not take", NEED)


@unseen
def _flush_quietly(stream: Any) -> Exception | None:
    try:
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()
    except Exception as error:
        return error
    return None


def _flush_streams() -> bool:
    """Returns whether all that the program printed has been written."""
    error = _flush_quietly(vars(sys).get("stdout"))
    if error is not None:
        if error.__traceback__ or sys.unraisablehook is not sys.__unraisablehook__:
            climb("this failure to flush sys.stdout", NEED)
        shown = "".join(traceback.format_exception_only(error))
        _write_error(f"Exception ignored on flushing sys.stdout:\n{shown}")
    return _flush_quietly(vars(sys).get("stderr")) is None and error is None
