"""Steers pure packages off the probes of the system that they make as they load.

Each probe would climb, for an answer that few jobs use.
"""

import shutil
from importlib import machinery
from typing import Any

from rung_wasm import optional
from rung_wasm.adapting import Load, after, around, replaced
from rung_wasm.packages import FOLDERS


@around("urllib3.util.connection")
def _without_ipv6_probe(module: Any, load: Load) -> None:
    """urllib3 would bind a socket. Any use of the answer climbs."""
    with replaced("socket", "has_ipv6", False):
        load()
    module.HAS_IPV6 = optional.thing(module.__name__, "HAS_IPV6")


@around("pypdf._configuration", "pypdf.filters")
def _without_search_for_programs(module: Any, load: Load) -> None:
    """pypdf looks for jbig2dec. The pack says that it is absent from where apt would put it."""
    which = shutil.which
    with replaced("shutil", "which", lambda program: which(program, path="/usr/bin")):
        load()


@after("_pytest.assertion.rewrite")
def _without_caching_plugins(module: Any) -> None:
    """pytest would keep the bytecode of installed plugins beside them, where only the VM can.

    Rewriting them all at every run would double its time, and most have no assertion to rewrite.
    """
    make_folder, read_cached = module.try_makedirs, module._read_pyc

    def _read_pyc(source: Any, *rest: object) -> object:
        if str(source).startswith(FOLDERS) and b"assert" not in source.read_bytes():
            return machinery.SourceFileLoader("plugin", str(source)).get_code("plugin")
        return read_cached(source, *rest)

    module.try_makedirs = lambda path: not str(path).startswith(FOLDERS) and make_folder(path)
    module._read_pyc = _read_pyc
