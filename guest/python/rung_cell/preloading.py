"""Imports a template's modules, in either tier, before there is a job."""

import sys

from rung_cell import generators
from rung_cell.records import Request

# What packages leave until their first use, so that each job would else wait for it.
DEFERRED = {
    "sympy": "sympy.assumptions.wrapper sympy.combinatorics sympy.sets.setexpr sympy.tensor.tensor",
    "pandas": "numpy.rec pandas.core.reshape.reshape",
    "matplotlib.pyplot": """matplotlib.backends.backend_agg PIL.BmpImagePlugin PIL.GifImagePlugin
        PIL.JpegImagePlugin PIL.PpmImagePlugin""",
    "matplotlib.pyplot pandas": "importlib.metadata pandas.plotting._matplotlib",
}


def load(request: Request) -> None:
    modules = request.values(b"module")
    if modules:
        generators.watch()
    for name in modules:
        __import__(name)
    for packages, names in DEFERRED.items():
        for name in names.split() if sys.modules.keys() >= set(packages.split()) else ():
            try:
                __import__(name)
            except ModuleNotFoundError:
                # Another version has other modules.
                continue
    generators.note_preloaded()
