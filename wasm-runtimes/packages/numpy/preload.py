"""Preloads numpy for the snapshot, and keeps it out of sight until a job imports it.

So a job that has no use for numpy sees none of it, and `numpy.random` takes its seed at the same
moment as in the VM.
"""

import copy
import importlib.util
import os
import re
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from rung_wasm import baseline, hidden, import_graph
from rung_wasm.climbing import climb, climber
from rung_wasm.packages import SITE

FOLDER = f"{SITE}/numpy"
# What numpy itself imports on first use.
PARTS = "strings char rec fft ma polynomial random testing".split()
# `from numpy import *` imports these too, so they climb only when they are used.
VM_ONLY = ["ctypeslib", "f2py"]
# What numpy fills in on demand.
UNWATCHED = "_KNOWN_TYPES _float_ma _max_vals _min_vals".split()


class Import(NamedTuple):
    """What importing one module did."""

    modules: dict[str, ModuleType]
    filters: list[Any]
    # The standard library's modules that those imported.
    library: list[str]


class Finder:
    def __init__(self, imports: dict[str, Import]) -> None:
        self.imports = imports

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.imports or path not in (None, [FOLDER]):
            return None
        spec: Any = copy.copy(self.imports[name].modules[name].__spec__)
        spec.loader = self
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        """The importer gives out whatever `sys.modules` holds afterwards."""
        modules, filters, library = self.imports[module.__name__]
        hidden.import_for(module.__name__, library)
        sys.modules.update(modules)
        _set_filters([*filters, *(it for it in warnings.filters if it not in filters)])
        if random := modules.get("numpy.random"):
            random.set_bit_generator(random.MT19937())


def prepare() -> None:
    # `numpy.testing` lists each folder of the path, and only the VM can list the others.
    path, sys.path = sys.path, ["/usr/lib/python3.13"]
    imports = {name: _preload(name) for name in ["numpy", *(f"numpy.{it}" for it in PARTS)]}
    sys.path = path
    numpy = sys.modules["numpy"]
    _steer(numpy)
    for part in PARTS:
        delattr(numpy, part)
    imports.update((f"numpy.{part}", _stand_in(f"numpy.{part}")) for part in VM_ONLY)
    baseline.UNWATCHED_NAMES.update(UNWATCHED)
    for each in imports.values():
        baseline.set_aside.update(each.modules)
    # Cython's own modules are no library's, and nothing looks them up again.
    for name in [*baseline.set_aside, *(name for name in sys.modules if "cython" in name)]:
        sys.modules.pop(name, None)

    # A granted or installed `numpy` comes first, but the parts must not be found as files.
    sys.meta_path.insert(-1, Finder({"numpy": imports.pop("numpy")}))
    sys.meta_path.insert(0, Finder(imports))


def _preload(name: str) -> Import:
    before, filters = set(sys.modules), list(warnings.filters)
    if name == "numpy":
        spec: Any = importlib.util.spec_from_file_location(name, f"{FOLDER}/__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        # It asks for the kernel's release, to choose a setting that has no effect here.
        uname, host = os.uname, os.uname()
        vars(os)["uname"] = lambda: os.uname_result((host.sysname, "", "6.0", "", host.machine))
        import_graph.record(name, lambda: spec.loader.exec_module(sys.modules[name]))
        vars(os)["uname"] = uname
    else:
        importlib.import_module(name)
    added = [it for it in warnings.filters if it not in filters]
    _set_filters(filters)
    names = [it for it in sys.modules if it not in before and it.startswith("numpy")]
    imported = (other for it in names for other in import_graph.imports.get(it, ()))
    library = [it for it in imported if it.partition(".")[0] in sys.stdlib_module_names]
    return Import({it: sys.modules[it] for it in names}, added, list(dict.fromkeys(library)))


def _stand_in(name: str) -> Import:
    def __getattr__(key: str) -> NoReturn:
        if key in ("__file__", "__wrapped__"):
            raise AttributeError(key)
        climb(name, "a native module")

    module = importlib.util.module_from_spec(ModuleSpec(name, None, origin=FOLDER))
    vars(module).update(__getattr__=__getattr__)
    return Import({name: module}, [], [])


def _steer(numpy: Any) -> None:
    numpy._core._internal._ctypes = climber("ndarray.ctypes", "a native module")
    numpy.show_runtime = climber("numpy.show_runtime", "a Linux kernel")

    routines = numpy.linalg._umath_linalg
    any_eig = routines.eig

    def eig(matrices: Any, signature: str) -> object:
        if signature.startswith("d") and matrices.shape[-1] > 2:
            # Rounding decides how many steps it takes, and each step may turn a vector round.
            climb("numpy.linalg.eig of a real matrix larger than 2 by 2", "OpenBLAS for its signs")
        return any_eig(matrices, signature=signature)

    routines.eig = eig

    def long_double(text: str) -> float:
        """`genfromtxt` tries it on each column of words. It reads two more forms than float."""
        if re.search(r"0x|nan\(", str(text), re.IGNORECASE):
            climb("numpy's long double", "x86")
        return float(text)

    guesses = numpy.lib._iotools.StringConverter._mapper
    guesses[:] = [
        (kind, long_double if read is numpy.longdouble else read, default)
        for kind, read, default in guesses
    ]


def _set_filters(filters: list[Any]) -> None:
    vars(warnings)["filters"][:] = filters
    vars(warnings)["_filters_mutated"]()
