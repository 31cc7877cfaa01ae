"""What numpy needs in wasm beside its compiled code: which calls climb, and what is preloaded."""

import os
import re
import sys
from typing import Any

from rung_wasm import optional
from rung_wasm.adapting import Load, after, around, replaced
from rung_wasm.climbing import climb, climber

# What numpy itself imports on first use.
PRELOADED = "numpy.strings numpy.testing".split()

# `from numpy import *` imports these too, so they climb only when they are used.
optional.stand_in_for("numpy.ctypeslib", "numpy.f2py")


@around("numpy")
def _load_without_the_kernel(numpy: Any, load: Load) -> None:
    """numpy asks for the kernel's release, to choose a setting that has no effect here."""
    host = os.uname()
    names = os.uname_result((host.sysname, "", "6.0", "", host.machine))
    with replaced("os", "uname", lambda: names):
        load()
    numpy.show_runtime = climber("numpy.show_runtime", "a Linux kernel")


@around("numpy._distributor_init")
def _load_with_portable_sorts(module: Any, load: Load) -> None:
    """With either variable, numpy in Linux may order equal values as its host's processor does."""
    for name in ("NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"):
        if name in os.environ:
            climb(name, "x86")
    load()


@around("numpy.ma.core")
def _load_without_long_doubles(core: Any, load: Load) -> None:
    """The module notes the limits of every float, and then puts infinities in their place."""
    finfo = sys.modules["numpy"].finfo
    with replaced("numpy", "finfo", lambda kind: finfo(float)):
        load()
    core.finfo = finfo


@after("numpy._core._internal")
def _give_ctypes_only_addresses(internal: Any) -> None:
    """`ndarray.ctypes.data` is a plain number. All else there is made of what `__init__` sets."""

    def __init__(self: Any, array: object, ptr: int | None = None) -> None:
        self._arr = array
        self._address = ptr

    view = internal._ctypes
    view.__init__ = __init__
    view.data = property(lambda self: self._address)
    for name in ("_ctypes", "_data", "_zerod"):
        setattr(view, name, property(climber("ndarray.ctypes", "a native module")))


@after("numpy.linalg._umath_linalg")
def _climb_for_eigenvectors(routines: Any) -> None:
    any_eig = routines.eig

    def eig(matrices: Any, signature: str) -> object:
        if signature.startswith("d") and matrices.shape[-1] > 2:
            # Rounding decides how many steps it takes, and each step may turn a vector round.
            climb("numpy.linalg.eig of a real matrix larger than 2 by 2", "OpenBLAS for its signs")
        return any_eig(matrices, signature=signature)

    routines.eig = eig


@after("numpy.lib._iotools")
def _guess_without_long_doubles(iotools: Any) -> None:
    longdouble = sys.modules["numpy"].longdouble
    guesses = iotools.StringConverter._mapper
    guesses[:] = [
        (kind, _long_double if read is longdouble else read, default)
        for kind, read, default in guesses
    ]


def _long_double(text: str) -> float:
    """`genfromtxt` tries it on each column of words. It reads two more forms than float."""
    if re.search(r"0x|nan\(", str(text), re.IGNORECASE):
        climb("numpy's long double", "x86")
    return float(text)
