"""Prepares the interpreter for its snapshot. Called once, at set-up, by c/main.c."""

from __future__ import annotations

import sys

import _rung
from rung_wasm import climbing, hidden, import_graph, library, packages, shadows, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# The same as in the VM. The first is set for each job.
PATH = [
    "",
    "/usr/lib/python313.zip",
    "/usr/lib/python3.13",
    "/usr/lib/python3.13/lib-dynload",
    *packages.FOLDERS,
]


def prepare() -> Callable[[bytes], int]:
    """Returns the function that serves a request."""
    names = list(sys.modules)
    at_start = [*names[: names.index("rung_wasm")], "site", "rung_cell.runner"]
    import_graph.start()
    with open("/usr/lib/rung/linux.txt", encoding="utf-8") as file:
        linux = eval(file.read())
    system.install(linux)
    # It asks for the largest precision, which must be this tier's own.
    __import__("_pylong")
    del sys.modules["decimal"]
    shadows.install(linux)

    import site

    from rung_cell import generators, runner

    site.ENABLE_USER_SITE = True
    site.getusersitepackages()
    site.setquit()
    site.setcopyright()
    site.sethelper()
    _rung.set_field(sys.flags, type(sys.flags).__match_args__.index("no_site"), 0)
    runner.prepare()
    library.preload(linux)
    generators.watch()

    from rung_wasm import baseline, command, installed, native

    _load_adaptations()
    sys.path[:] = PATH
    # The packages' folders are not there yet.
    sys.path_importer_cache.update(dict.fromkeys([PATH[1], *packages.FOLDERS]))
    native.install(linux["extension_suffixes"])
    installed.install()
    climbing.preloading = False
    import_graph.stop()
    hidden.install(at_start, adapted=[*linux["modules"], "_csv", "_random"])
    del linux

    serve = command.CommandProcess().serve
    with hidden.shown():
        baseline.note_all()
    return serve


def _load_adaptations() -> None:
    """Importing these registers their hooks; see adapting.py."""
    import os

    __import__("rung_wasm.probes")
    for name in packages.ADAPTATIONS.values():
        if os.path.isdir(f"{packages.OWN_CODE}/{name}"):
            __import__(name)
