"""What a session has set in the movable packages, as steps that Linux takes after a transfer.

A step is a function and its arguments. rung_wasm/package_baseline.py finds the changes to the
packages' modules, classes and containers; the rest is what needs more than to be copied.
"""

import collections
import contextvars
import importlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from rung_cell import movable

Step = tuple[Any, ...]

# The context variables that hold numpy's settings.
NUMPY_VARIABLES = ("format_options", "numpy.ufunc.extobj")
PRINTING = "numpy._core.printoptions"
# Copies of matplotlib's settings. They depend on the moment of an import, so they always go whole.
RC_PARAMS = (
    ("matplotlib", "rcParams"),
    ("matplotlib", "rcParamsOrig"),
    ("matplotlib", "rcParamsDefault"),
    ("seaborn", "_orig_rc_params"),
)
CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)


def container_base(item: object) -> Any:
    """The built-in container that an object is, if it is one."""
    return next((base for base in CONTAINERS if issubclass(type(item), base)), None)


def find(packages: list[str]) -> Iterator[tuple[str, Step]]:
    """In wasm: the steps for the imported `packages`, each with the name of what it sets."""
    if versions := movable.versions(packages):
        yield "", (movable.require_versions, versions)
    if "numpy" in packages and any(map(is_numpys, contextvars.copy_context())):
        numpy = sys.modules["numpy"]
        printing = sys.modules[PRINTING].format_options.get()
        errors = numpy.geterr(), numpy.geterrcall(), numpy.getbufsize()
        yield "numpy", (set_numpy, printing, *errors)
    if "matplotlib" in packages:
        yield from _find_in_matplotlib(packages)
    for name, logger in loggers().items():
        settings = logger.level, logger.disabled, logger.propagate
        if settings != (0, False, True):
            yield name, (set_logger, name, *settings)


def _find_in_matplotlib(packages: list[str]) -> Iterator[tuple[str, Step]]:
    if getattr(sys.modules.get("matplotlib.pyplot"), "_backend_mod", None):
        yield "matplotlib.use", (load_backend, sys.modules["matplotlib.backends"].backend)
    for module, name in RC_PARAMS:
        if module in packages:
            values = dict(dict.items(getattr(sys.modules[module], name)))
            yield f"{module}.{name}", (set_rc_params, module, name, values)
    yield "matplotlib", (forget_look_ups,)
    plots = sys.modules.get("rung_cell.plots")
    if plots and plots.Closed.figure is not None:
        yield "matplotlib.pyplot.savefig", (setattr, plots.Closed, "figure", plots.Closed.figure)


def is_numpys(variable: contextvars.ContextVar[Any]) -> bool:
    return variable.name in NUMPY_VARIABLES and "numpy" in sys.modules


def loggers() -> dict[str, Any]:
    """The loggers of the packages, by name."""
    return {
        name: logger
        for name, logger in logging.root.manager.loggerDict.items()
        if movable.package_of(name) in movable.ALL and isinstance(logger, logging.Logger)
    }


def set_numpy(printing: Any, errors: dict[str, Any], handler: Any, buffer_size: int) -> None:
    numpy = sys.modules["numpy"]
    sys.modules[PRINTING].format_options.set(printing)
    numpy.seterr(**errors)
    numpy.seterrcall(handler)
    numpy.setbufsize(buffer_size)


def load_backend(name: str) -> None:
    importlib.import_module("matplotlib.pyplot").switch_backend(name)


def set_rc_params(module: str, name: str, values: dict[str, object]) -> None:
    set_contents(getattr(sys.modules[module], name), values)


def forget_look_ups() -> None:
    """matplotlib keeps the colours and fonts that it has looked up, by names that may be reset."""
    sys.modules["matplotlib.colors"].get_named_colors_mapping().cache.clear()
    if fonts := sys.modules.get("matplotlib.font_manager"):
        fonts.fontManager._findfont_cached.cache_clear()


def set_logger(name: str, level: int, is_disabled: bool, propagates: bool) -> None:
    logger = logging.getLogger(name)
    logger.disabled = is_disabled
    logger.propagate = propagates
    logger.setLevel(level)


def set_attributes(owner: Any, changed: dict[str, object], deleted: list[str]) -> None:
    """Changes a module, a class or an instance, and runs none of its code."""
    if isinstance(owner, type):
        for name in vars(owner).keys() & deleted:
            type.__delattr__(owner, name)
        for name, value in changed.items():
            type.__setattr__(owner, name, value)
        return
    members = object.__getattribute__(owner, "__dict__")
    for name in deleted:
        members.pop(name, None)
    members.update(changed)


def set_contents(container: Any, contents: Any) -> None:
    """Fills a built-in container anew, past the methods of any subclass."""
    base = container_base(container)
    base.clear(container)
    if issubclass(base, dict):
        for key, value in contents.items():
            base.__setitem__(container, key, value)
    elif base is set:
        set.update(container, contents)
    else:
        base.extend(container, contents)


def member_of(owner: Any, key: Any, is_attribute: bool, type_name: str) -> Any:
    """Finds an object that a package has held since its import, and that has no name."""
    if not is_attribute:
        found = container_base(owner).__getitem__(owner, key)
    elif isinstance(owner, type):
        found = vars(owner)[key]
    else:
        found = object.__getattribute__(owner, "__dict__")[key]
    if type(found).__name__ != type_name:
        raise LookupError(f"{key} is not a {type_name}, as it is in wasm")
    return found
