"""Loads libraries into the stack, in either tier."""

from __future__ import annotations

import builtins
import os
import sys

from rung_stack import conditions, effects, graph, hiding, libraries, recording
from rung_stack.tier import Tier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

# For a library: the modules that jobs often go on to import, themselves or through the library.
# None of them may change what the library does.
PARTS = {
    "numpy": "numpy.random numpy.fft numpy.ma numpy.rec numpy.char numpy.polynomial",
    "pandas": "pandas.core.reshape.reshape pandas.io.formats.string pandas.io.formats.csvs"
    " pandas.io.formats.html pandas.core.methods.to_dict",
    "matplotlib": "matplotlib.pyplot matplotlib.backends.backend_agg"
    " PIL.BmpImagePlugin PIL.GifImagePlugin PIL.JpegImagePlugin PIL.PpmImagePlugin",
    "PIL": "PIL.Image",
    "lxml": "lxml.etree lxml.html",
    "scipy": "scipy.special scipy.linalg scipy.sparse scipy.optimize scipy.stats",
    "sklearn": "sklearn.preprocessing sklearn.metrics sklearn.model_selection sklearn.linear_model",
}
# What joins two libraries.
BRIDGES = {
    ("pandas", "matplotlib"): "pandas.plotting._matplotlib importlib.metadata matplotlib.pylab"
}


def begin(tier: Tier) -> None:
    """Call it before anything is recorded. All that is in `sys.modules` stays out of the stack."""
    Tier.current = tier
    if not graph.modules:
        effects.note_start()
    graph.modules.update(sys.modules)


def load(names: list[str], parts: Iterable[str] = ()) -> None:
    """Adds the top-level modules `names` to the stack, and then those of `parts` that exist."""
    settings = _settings()
    for library in names:
        if library not in graph.modules:
            recording.record(library)
        _record_if_present(PARTS.get(library, "").split())
    for pair, bridge in BRIDGES.items():
        if graph.modules.keys() >= set(pair):
            _record_if_present(bridge.split())
    _record_if_present(parts)
    if _settings() != settings:
        raise RuntimeError("an import has changed the interpreter in a way that cannot be hidden")

    conditions.note_start()
    libraries.note_start()
    hiding.install()


def _record_if_present(names: Iterable[str]) -> None:
    for name in names:
        try:
            if name not in graph.modules:
                recording.record(name)
        except ModuleNotFoundError:
            # Another version has other modules.
            continue


def _settings() -> list[object]:
    """What an import could change, and no effect takes back."""
    signals = sys.modules["_signal"]
    return [
        list(sys.path),
        list(sys.path_hooks),
        dict(vars(builtins)),
        (sys.stdin, sys.stdout, sys.stderr, sys.excepthook, sys.displayhook),
        sys.getrecursionlimit(),
        [signals.getsignal(number) for number in range(1, signals.NSIG)],
        sys.modules["_thread"]._count(),
        os.getcwd(),
        Tier.current.open_files(),
    ]
