"""`ctypes` and native packages, for a pure package that merely looks at them as it loads.

openpyxl looks for numpy as it is imported, and Beautiful Soup for lxml. An `ImportError` would send
them down another path than in the VM, and a climb would keep them from ever running here. So they
get stand-ins, which can be named, subclassed and listed, and which climb at any real use.
"""

import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NoReturn

from rung_wasm.climbing import climb
from rung_wasm.packages import FOLDERS, PROVIDED

NEED = "native code"
RUNNER = "/usr/lib/rung/rung_cell/"
# How the file name of any code but the job's own starts.
LIBRARY = ("<frozen ", "/usr/")
# What only the real thing can tell a job about itself. Libraries ask in passing, and need no truth.
FACTS = {"__cached__", "__class__", "__doc__", "__file__", "__module__"}
SIZES = {"c_int": 4, "c_long": 8, "c_longlong": 8, "c_size_t": 8, "c_ssize_t": 8, "c_void_p": 8}
WINDOWS_ONLY = "OleDLL WINFUNCTYPE WinDLL WinError oledll windll".split()
OPERATORS = "add and floordiv lshift matmul mod mul pow rshift sub truediv xor".split()
USES = (
    """abs bool contains float format ge getitem gt index int invert iter le len lt neg pos
repr str""".split()
    + [side + name for name in OPERATORS for side in ("", "r")]
)

# The modules of packages that are here, of which anyone who imports one gets a stand-in.
_left_out: set[str] = set()
# For each module: what its stand-in has from the start.
_given: dict[str, dict[str, object]] = {}
# The modules that something has got a stand-in for.
_made: set[str] = set()


def stand_in_for(*modules: str) -> None:
    """Lets anyone import these parts of a package, which climb at their first use."""
    _left_out.update(modules)


def give(module: str, **members: object) -> None:
    """Has the stand-in for `module` answer with `members`, whoever asks and whenever."""
    _given.setdefault(module, {}).update(members)


def give_names(module: str, *names: str) -> None:
    """Lets these classes of a stand-in be named at any time, as `isinstance` needs."""
    give(module, **{name: thing(module, name) for name in names})


def stand_ins() -> set[str]:
    """The names in `sys.modules` that have a stand-in."""
    return {name for name in _made if is_stand_in(sys.modules.get(name))}


def withheld() -> set[str]:
    """The imported packages that are stand-ins, or have one for their native code."""
    return {name.partition(".")[0] for name in stand_ins() - _left_out}


def climb_for(what: str, module: str, need: str = NEED) -> NoReturn:
    """Climbs, and names the package of `module` if another interpreter may have it."""
    top = module.partition(".")[0]
    is_package = top not in sys.stdlib_module_names and top not in PROVIDED
    climb(what, need, top if is_package else "")


def is_loading(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and frame.f_code.co_filename.startswith(FOLDERS)


def looker() -> str | None:
    """The package that is being imported, unless the job's own code has run since."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(LIBRARY):
        if is_loading(frame):
            return str(frame.f_globals.get("__name__")).partition(".")[0]
        frame = frame.f_back
    return None


def _needs_the_truth(name: str, asker: FrameType) -> bool:
    return name in FACTS and not asker.f_code.co_filename.startswith(LIBRARY)


def _member(path: str, name: str, asker: FrameType) -> type:
    if _needs_the_truth(name, asker):
        climb_for(f"{path}.{name}", path)
    is_special = name.startswith("__") and name not in ("__all__", "__version__")
    if is_special or (path == "ctypes" and name in WINDOWS_ONLY):
        raise AttributeError(name, name=name, obj=sys.modules.get(path.partition(".")[0]))
    # The runner asks whether a value is an array or a picture, and none can be.
    if not looker() and not asker.f_code.co_filename.startswith(RUNNER):
        climb_for(f"{path}.{name}", path)
    return thing(path, name)


def thing(path: str, name: str) -> type:
    """A stand-in for `path.name`. It is an exception, so that an `except` clause can name it."""
    return Thing(name, (Exception,), {"__module__": path})


def _use(used: type, *args: object, **kwargs: object) -> NoReturn:
    climb_for(f"{used.__module__}.{used.__name__}", used.__module__)


class Thing(type):
    """Whatever a stand-in for a module is asked for."""

    def __getattribute__(cls, name: str) -> Any:
        if _needs_the_truth(name, sys._getframe(1)):
            climb_for(f"{cls.__module__}.{cls.__name__}.{name}", cls.__module__)
        return super().__getattribute__(name)

    def __getattr__(cls, name: str) -> type:
        return _member(f"{cls.__module__}.{cls.__name__}", name, sys._getframe(1))

    def __eq__(cls, other: object) -> bool:
        # `typing` compares the members of a union with each other.
        return cls is other if looker() and not _is_value(other) else _use(cls)

    def __call__(cls, *args: Any, **kwargs: object) -> int:
        is_sizeof = (cls.__module__, cls.__name__) == ("ctypes", "sizeof") and args
        return (is_sizeof and SIZES.get(getattr(args[0], "__name__", ""))) or _use(cls)

    __hash__ = type.__hash__


def _is_value(item: object) -> bool:
    return type(item) in (bool, bytes, float, int, list, str, tuple)


for _name in USES:
    setattr(Thing, f"__{_name}__", _use)


class Members:
    """The `__getattr__` of a stand-in for a module."""

    def __init__(self, module: str) -> None:
        self.module = module

    def __call__(self, name: str) -> object:
        if (self.module, name) == ("lxml.etree", "LXML_VERSION"):
            if isinstance(version := vars(sys.modules["lxml"]).get("__version__"), str):
                return (*map(int, version.split(".")), 0)
        return _member(self.module, name, sys._getframe(1))


def stand_in(name: str) -> ModuleType:
    _made.add(name)
    module = ModuleType(name)
    # A module always has a `__doc__`, so its `__getattr__` is never asked for that.
    vars(module)["__doc__"] = thing(name, "__doc__")
    vars(module).update(_given.get(name, ()))
    vars(module)["__getattr__"] = Members(name)
    vars(module)["__dir__"] = lambda: climb_for(f"dir of {name}", name)
    return module


def is_stand_in(module: object) -> bool:
    return type(module) is ModuleType and isinstance(vars(module).get("__getattr__"), Members)


class Finder:
    """Comes first, for `ctypes`, for what is left out, and for what is inside a stand-in."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.rpartition(".")[0]
        if package and is_stand_in(sys.modules.get(package)):
            if not looker():
                climb_for(f"import {name}", name)
        elif name not in _left_out and (name != "ctypes" or not looker()):
            return None
        return ModuleSpec(name, self, origin="built-in", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return stand_in(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
