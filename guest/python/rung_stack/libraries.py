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
# numpy's generators that took their seed from entropy as the stack was loaded.
_unseeded: list[Any] = []


def followed_variables(name: str) -> frozenset[str]:
    """The variables that the module `name` reads, and that may differ all the same."""
    return CHECKED_BY_FILES | {"MPLBACKEND"} if name == "matplotlib" else CHECKED_BY_FILES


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
    if numpy_random := graph.modules.get("numpy.random"):
        kinds = (numpy_random.BitGenerator, numpy_random.RandomState)
        # The collector lists only what the last load has not frozen.
        found = [it for it in graph.modules["gc"].get_objects() if issubclass(type(it), kinds)]
        generators.Watched.preloaded += found
        _unseeded.extend(it for it in found if isinstance(it, kinds[0]) and _is_unseeded(it))
    generators.Watched.random = graph.modules.get("random")


def _is_unseeded(bits: Any) -> bool:
    entropy = getattr(bits._seed_seq, "entropy", 0)
    return isinstance(entropy, int) and entropy.bit_length() > generators.LONGEST_CHOSEN_SEED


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
    if backend := os.environ.get("MPLBACKEND"):
        matplotlib.rcParams["backend"] = backend


def _renew_pyplot(pyplot: Any) -> None:
    """With no screen, pyplot passes over a backend that is set and that needs one."""
    settings = pyplot.rcParams
    backend = str(settings._get_backend_or_none()).lower()
    windowed = set(pyplot.backend_registry.list_builtin(pyplot.BackendFilter.INTERACTIVE))
    if settings["backend_fallback"] and backend in windowed - {"webagg", "nbagg"}:
        if pyplot.cbook._get_running_interactive_framework():
            settings._set("backend", pyplot.rcsetup._auto_backend_sentinel)


def _renew_dateutil(parser: Any) -> None:
    """A year of two digits is taken to be near the year of the import."""
    info = parser.DEFAULTPARSER.info
    info._year = time.localtime().tm_year
    info._century = info._year // 100 * 100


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
    "dateutil.parser._parser": _renew_dateutil,
    "logging": _renew_logging,
    "multiprocessing.process": _renew_multiprocessing,
    "matplotlib": _renew_matplotlib,
    "matplotlib.pyplot": _renew_pyplot,
    "matplotlib.style.core": _renew_styles,
    "pandas.core.config_init": _renew_pandas,
    "seaborn": _renew_seaborn,
}


def renew(inside: set[str]) -> set[str]:
    """Brings modules up to date before they are shown. Returns those for which that fails."""
    failed = set()
    for name in graph.in_order(RENEWALS.keys() & inside):
        try:
            RENEWALS[name](graph.modules[name])
        except (AttributeError, KeyError, TypeError, ValueError):
            failed.add(name)
    return failed


def reseed(shown: set[str]) -> None:
    """Gives the generators of modules that have just been shown the entropy of a real import."""
    if "numpy.random" in shown:
        for bits in _unseeded:
            type(bits).__init__(bits)
    if "_ssl" in shown:
        graph.modules["_ssl"].RAND_add(os.getrandom(32), 32)
