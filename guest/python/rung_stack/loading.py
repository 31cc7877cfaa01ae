"""Loads libraries into the stack. The host's side is tiers/linux/src/vm/stack.rs."""

from __future__ import annotations

import builtins
import os
import sys

from rung_cell import generators
from rung_stack import conditions, effects, graph, hiding, recording

# For each library: the module that must load, and then those that jobs often go on to import,
# themselves or through the library. None of the latter may change what the former does.
MODULES = {
    "numpy": "numpy numpy.random numpy.fft numpy.ma numpy.rec numpy.char numpy.polynomial",
    "pandas": "pandas pandas.core.reshape.reshape pandas.io.formats.string pandas.io.formats.csvs"
    " pandas.io.formats.html pandas.core.methods.to_dict",
    "matplotlib": "matplotlib matplotlib.pyplot matplotlib.backends.backend_agg"
    " PIL.BmpImagePlugin PIL.GifImagePlugin PIL.JpegImagePlugin PIL.PpmImagePlugin",
    "scipy": "scipy scipy.special scipy.linalg scipy.sparse scipy.optimize scipy.stats",
    "sklearn": "sklearn sklearn.preprocessing sklearn.metrics sklearn.model_selection"
    " sklearn.linear_model",
    "seaborn": "seaborn",
}
# What joins two libraries.
BRIDGES = {
    ("pandas", "matplotlib"): "pandas.plotting._matplotlib importlib.metadata matplotlib.pylab"
}
# pyarrow would start a thread for an allocator that it does not use, of which `os.fork` warns.
NO_ARROW_THREAD = ("JE_ARROW_MALLOC_CONF", "background_thread:false")
MADV_POPULATE_READ = 22
# Large libraries, of which a job runs little.
LEFT_ON_DISK = ("arrow", "parquet", "openblas", "gfortran", "/scipy/", "/sklearn/")
# Beside matplotlib's `__init__.py`.
DEFAULT_FONT = "mpl-data/fonts/ttf/DejaVuSans.ttf"


def load(libraries: list[str]) -> None:
    """Adds `libraries` to the stack. After an error, the interpreter is of no use."""
    is_first = not graph.modules
    graph.modules.update(sys.modules)
    if is_first:
        effects.note_start()
    settings = _settings()
    if is_first:
        recording.record("rung_cell.sparing")
        recording.record("_random")
        generators.Watched.base = graph.modules["_random"].Random
        generators.watch()
    os.putenv(*NO_ARROW_THREAD)
    for library in libraries:
        first, *others = MODULES[library].split()
        if first not in graph.modules:
            recording.record(first)
        _record_if_present(others)
    for pair, names in BRIDGES.items():
        if graph.modules.keys() >= set(pair):
            _record_if_present(names.split())
    os.unsetenv(NO_ARROW_THREAD[0])
    if _settings() != settings:
        raise RuntimeError("an import has changed the interpreter in a way that cannot be hidden")

    _note_generators()
    conditions.note_start()
    _page_in()
    _spare(is_first)
    if is_first:
        hiding.install()


def _record_if_present(names: list[str]) -> None:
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
        [signals.getsignal(number) for number in signals.valid_signals()],
        sys.modules["_thread"]._count(),
        os.getcwd(),
        os.listdir("/proc/self/fd"),
    ]


def _note_generators() -> None:
    generators.Watched.random = graph.modules.get("random")
    numpy_random = graph.modules["numpy.random"]
    kinds = (numpy_random.BitGenerator, numpy_random.RandomState)
    # The collector lists only what the last load has not frozen.
    objects = graph.modules["gc"].get_objects()
    generators.Watched.preloaded += [it for it in objects if issubclass(type(it), kinds)]


def _spare(is_first: bool) -> None:
    """Keeps the collector and Python's end away from the stack; see `rung_cell.sparing`."""
    gc = graph.modules["gc"]
    if is_first:
        # The first to be registered runs last.
        graph.modules["atexit"].register(_set_aside)
        # A frozen cycle is never freed.
        kept: list[object] = [graph.modules]
        kept.append(kept)
    gc.collect()
    gc.freeze()


def _set_aside() -> None:
    shown = [name for name in graph.places if sys.modules.get(name) is graph.modules[name]]
    graph.modules["rung_cell.sparing"].set_aside(shown, [])


def _page_in() -> None:
    """Reads what each job would else read from the disk: native code, and the default font."""
    ctypes = graph.modules["ctypes"]
    advise = ctypes.CDLL(None).madvise
    advise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
    with open("/proc/self/maps") as maps:
        mappings = [line.split(maxsplit=5) for line in maps if " /" in line]
    for addresses, access, *_, path in mappings:
        if access.startswith("r") and not any(word in path for word in LEFT_ON_DISK):
            start, end = (int(address, 16) for address in addresses.split("-"))
            advise(start, end - start, MADV_POPULATE_READ)

    if "matplotlib" in graph.files:
        path = os.path.join(os.path.dirname(graph.files["matplotlib"][0]), DEFAULT_FONT)
        if os.path.exists(path):
            with open(path, "rb") as font:
                font.read()
