"""What particular modules take from their surroundings as they load, and no record shows."""

from __future__ import annotations

import builtins
import os
import sys
import time

from rung_cell import generators
from rung_stack import graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

# These only say where matplotlib's files are. A job that works in its home has them elsewhere.
CHECKED_BY_FILES = frozenset({"XDG_CONFIG_HOME", "XDG_CACHE_HOME"})

_stamps: dict[str, list[object]] = {}


def _matplotlib_folder(variable: str, default: str) -> str:
    return f"{os.environ.get(variable) or os.path.expanduser(default)}/matplotlib"


def _settings_files() -> list[str]:
    package = os.path.dirname(graph.files["matplotlib"][0])
    config = _matplotlib_folder("XDG_CONFIG_HOME", "~/.config")
    return ["matplotlibrc", f"{config}/matplotlibrc", f"{package}/mpl-data/matplotlibrc"]


def _font_files() -> list[str]:
    version = graph.modules["matplotlib.font_manager"].FontManager.__version__
    return [f"{_matplotlib_folder('XDG_CACHE_HOME', '~/.cache')}/fontlist-v{version}.json"]


def _style_files() -> list[str]:
    package = os.path.dirname(graph.files["matplotlib"][0])
    config = _matplotlib_folder("XDG_CONFIG_HOME", "~/.config")
    return [f"{config}/stylelib", f"{package}/mpl-data/stylelib"]


# For each module: the files that it reads, or looks for.
FILES: dict[str, Callable[[], list[str]]] = {
    "matplotlib": _settings_files,
    "matplotlib.font_manager": _font_files,
    "matplotlib.style": _style_files,
}


def note_start() -> None:
    for name in FILES.keys() & graph.hidden.keys():
        _stamps[name] = list(map(graph.stamp, FILES[name]()))


def misfits(inside: set[str]) -> Iterator[str]:
    """The modules that would read other files now."""
    for name in FILES.keys() & inside:
        if list(map(graph.stamp, FILES[name]())) != _stamps[name]:
            yield name


def _renew_logging(logging: Any) -> None:
    # A rerun's clock has no reading for this; see `readings._wall`.
    logging._startTime = time.clock_gettime_ns(time.CLOCK_REALTIME)


def _renew_multiprocessing(process: Any) -> None:
    try:
        process.ORIGINAL_DIR = os.getcwd()
    except OSError:
        process.ORIGINAL_DIR = None
    process.current_process().authkey = os.getrandom(32)
    if "__mp_main__" in graph.hidden:
        graph.modules["__mp_main__"] = graph.hidden["__mp_main__"] = sys.modules["__main__"]


def _renew_matplotlib(matplotlib: Any) -> None:
    if not CHECKED_BY_FILES.isdisjoint(os.environ):
        for name, label in ("get_configdir", "CONFIGDIR=%s"), ("get_cachedir", "CACHEDIR=%s"):
            function = getattr(matplotlib, name).__wrapped__
            setattr(matplotlib, name, matplotlib._logged_cached(label, function))


def _renew_styles(styles: Any) -> None:
    styles.USER_LIBRARY_PATHS[:] = _style_files()[:1]


def _renew_pandas(options: Any) -> None:
    """pandas fits its tables to the terminal, unless it finds itself in a notebook."""
    if hasattr(builtins, "get_ipython") and not options.is_terminal():
        config = graph.modules["pandas._config.config"]
        key = "display.max_columns"
        config._registered_options[key] = config._registered_options[key]._replace(defval=20)
        config.reset_option(key)


def _renew_seaborn(seaborn: Any) -> None:
    """`reset_orig` goes back to the settings that seaborn was imported under."""
    seaborn._orig_rc_params = graph.modules["matplotlib"].rcParams.copy()


# For each module: what makes it as if it had been imported just now.
RENEWALS: dict[str, Callable[[Any], None]] = {
    "logging": _renew_logging,
    "multiprocessing.process": _renew_multiprocessing,
    "matplotlib": _renew_matplotlib,
    "matplotlib.style.core": _renew_styles,
    "pandas.core.config_init": _renew_pandas,
    "seaborn": _renew_seaborn,
}


def renew(inside: set[str]) -> set[str]:
    """Brings modules up to date before they are shown. Returns those of an unknown version."""
    failed = set()
    for name in RENEWALS.keys() & inside:
        try:
            RENEWALS[name](graph.modules[name])
        except (AttributeError, KeyError, TypeError):
            failed.add(name)
    return failed


def reseed(shown: set[str]) -> None:
    """Gives the generators of modules that have just been shown the entropy of a real import."""
    if "numpy.random" in shown:
        kind = graph.modules["numpy.random"].BitGenerator
        for bits in generators.Watched.preloaded:
            entropy = getattr(getattr(bits, "_seed_seq", None), "entropy", 0)
            is_unseeded = isinstance(entropy, int) and entropy >> generators.LONGEST_CHOSEN_SEED
            if isinstance(bits, kind) and is_unseeded:
                type(bits).__init__(bits)
    if "_ssl" in shown:
        graph.modules["_ssl"].RAND_add(os.getrandom(32), 32)
