"""Has numpy sort and partition in one way on every processor. This file is rung's.

numpy has separate routines for AVX2, for AVX-512 and for all other processors, and each leaves
equal values in another order. Only the last can run in wasm and in an emulated VM, so numpy's core
is loaded with the others switched off. A job that sets either of numpy's variables for the
processor's features chooses for itself.
"""

import os


def _load_core() -> None:
    variable = "NPY_DISABLE_CPU_FEATURES"
    if variable in os.environ or "NPY_ENABLE_CPU_FEATURES" in os.environ:
        return
    os.putenv(variable, "AVX2 AVX512_SKX AVX512_ICL")
    try:
        __import__("numpy._core._multiarray_umath")
    finally:
        os.unsetenv(variable)


_load_core()
