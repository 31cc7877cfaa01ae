"""Makes an interpreter from a snapshot like a `python3` that Linux has just started."""

import builtins
import codecs
import contextlib
import errno
import faulthandler
import io
import os
import posix
import site
import sys
from typing import Any

import _rung
from rung_cell import fonts, import_hooks
from rung_cell.records import Request
from rung_wasm import adapting, baseline, hidden, kernel, packages, signals
from rung_wasm.climbing import climb, climber
from rung_wasm.command_line import NEED, CommandLine
from rung_wasm.shadows import as_builtin

FOLDER = "/usr/bin"
# The options that set a field of `sys.flags` to 1.
FLAGS = {
    "B": "dont_write_bytecode",
    "E": "ignore_environment",
    "I": "isolated",
    "S": "no_site",
    "q": "quiet",
    "s": "no_user_site",
}
# What a starting Python would import from a folder in `PYTHONPATH`.
START_MODULES = "apport_python_hook encodings linecache sitecustomize usercustomize".split()
SITE_BUILT_INS = ("copyright", "credits", "exit", "help", "license", "quit")
FIGURES, FONTS = "matplotlib.backend_bases", "matplotlib.font_manager"

_enable_fault_handler = faulthandler.enable


def _enable(*args: Any, **options: Any) -> None:
    _enable_fault_handler(*args, **options)
    signals.watch_faults()


def _stand_in(module: Any, name: str, function: Any) -> tuple[Any, str, object]:
    doc = str(getattr(module, name).__doc__)
    return module, name, as_builtin(function, module.__name__, name, doc)


# The functions that differ in a process, each with its module and name.
_STAND_INS = [
    _stand_in(posix, "getpid", lambda: kernel.call(kernel.GETPID)),
    _stand_in(posix, "getppid", lambda: kernel.call(kernel.GETPPID)),
    _stand_in(faulthandler, "enable", _enable),
    _stand_in(faulthandler, "register", climber("faulthandler.register", "signals")),
]


class Matplotlib:
    """What the cell runner's hooks replace in a stack."""

    show: Any = None


@adapting.after(FIGURES)
def _note_show(module: Any) -> None:
    Matplotlib.show = module.FigureManagerBase.show


def become_process(request: Request) -> None:
    """Takes on what a process inherits, beside its variables and descriptors."""
    kernel.is_command = True
    for module, name, function in _STAND_INS:
        setattr(module, name, function)
    vars(os).update(getpid=posix.getpid, getppid=posix.getppid)
    vars(sys.modules["_thread"]).update(get_native_id=posix.getpid)
    signals.start_process([int(number) for number in request.values(b"ignored")])
    posix.umask(int(request.fields[b"umask"]))
    try:
        posix.chdir(request.fields[b"folder"])
    except OSError:
        climb("a working directory that cannot be entered", "a Linux kernel")


def configure(words: list[str], line: CommandLine) -> None:
    """Does all that comes before the program's own folder is put on `sys.path`."""
    _remove_runner()
    sys.orig_argv, sys.argv = words, line.argv
    vars(sys).update(dict.fromkeys(("executable", "_base_executable"), _executable(words[0])))
    names = type(sys.flags).__match_args__
    for switch in FLAGS.keys() & line.switches:
        count = line.switches.count(switch) if switch == "q" else 1
        _rung.set_field(sys.flags, names.index(FLAGS[switch]), count)
    _rung.set_field(sys.flags, names.index("safe_path"), "P" in line.switches)
    sys.dont_write_bytecode = "B" in line.switches
    _open_streams(line)
    _set_path(line)
    if line.has_fault_handler:
        sys._xoptions["faulthandler"] = True
        __import__("faulthandler").enable()
    if line.warnings:
        sys.warnoptions[:] = line.warnings
        __import__("warnings")._processoptions(line.warnings)


def _remove_runner() -> None:
    """Takes back what the cell runner does for a script, and `python3` does not."""
    del vars(builtins)["display"]
    import_hooks.HOOKS.clear()
    if figures := baseline.set_aside.get(FIGURES):
        figures.FigureManagerBase.show = Matplotlib.show
    if font_manager := baseline.set_aside.get(FONTS):
        manager = font_manager.FontManager
        manager._find_fonts_by_props = manager._find_fonts_by_props.__wrapped__
        manager.addfont = getattr(manager.addfont, "__wrapped__", manager.addfont)
        substitutes = {name.strip() for name in fonts.CJK_NAMES.split(",")}
        known = font_manager.fontManager.ttflist
        known[:] = [font for font in known if font.name not in substitutes]


def _executable(name: str) -> str:
    """Python looks for itself as a shell would. Elsewhere it may find a virtual environment."""
    candidates = [name]
    if "/" not in name:
        candidates = [f"{folder}/{name}" for folder in os.environ.get("PATH", "").split(":")]
    for path in candidates:
        if os.path.dirname(path) == FOLDER and os.path.basename(path).startswith("python"):
            return path
        # After an install the kernel still knows which names a folder of programs lacks.
        with contextlib.suppress(OSError):
            kernel.call(kernel.ACCESS, os.fsencode(path), os.X_OK)
            break
    climb(f"Python started as {name}", NEED)


def _open_streams(line: CommandLine) -> None:
    """Keeps the three text streams, which preloaded modules may hold, and renews what is below."""
    encoding, _, errors = line.variables.get("PYTHONIOENCODING", "").partition(":")
    errors = errors or ("strict" if encoding else "surrogateescape")
    try:
        encoding = codecs.lookup(encoding or "utf-8").name
        codecs.lookup_error(errors)
    except LookupError:
        climb("this PYTHONIOENCODING", NEED)
    is_buffered = "u" not in line.switches
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            buffering = -1 if is_buffered or fd == 0 else 0
            buffer: Any = open(fd, "wb" if fd else "rb", buffering, closefd=False)  # noqa: SIM115
        except OSError as error:
            if error.errno != errno.EBADF:
                climb(f"this {name}", NEED)
            vars(sys).update({name: None, f"__{name}__": None})
            continue
        getattr(buffer, "raw", buffer).name = f"<{name}>"
        own_errors = "backslashreplace" if fd == 2 else errors
        settings = encoding, own_errors, "\n", is_buffered and fd == 2, not is_buffered
        io.TextIOWrapper.__init__(getattr(sys, name), buffer, *settings)


def _set_path(line: CommandLine) -> None:
    del sys.path[0]
    if listed := line.variables.get("PYTHONPATH"):
        folders = list(dict.fromkeys(map(os.path.abspath, listed.split(":"))))
        entries = b"/".join(map(hidden.entries_for, START_MODULES))
        if any(it in sys.path or hidden.may_hold(it, entries) for it in folders):
            climb("this PYTHONPATH", NEED)
        sys.path[:0] = folders
    if "S" in line.switches:
        if listed:
            climb("python3 -S with a PYTHONPATH", NEED)
        sys.path[:] = [it for it in sys.path if it not in packages.FOLDERS]
        vars(site).update(ENABLE_USER_SITE=None, USER_BASE=None, USER_SITE=None)
        for name in SITE_BUILT_INS:
            del vars(builtins)[name]
        return
    site.USER_BASE = site.USER_SITE = None
    users_folder = site.getusersitepackages()
    site.ENABLE_USER_SITE = "s" not in line.switches
    if site.ENABLE_USER_SITE and os.path.isdir(users_folder):
        climb("python3 with the user's own packages", NEED)
