"""`ctypes` and the image's packages, for a declared package that merely looks at them.

openpyxl looks for numpy as it is imported, and Beautiful Soup for lxml. An `ImportError` would send
them down another path than in the VM, and a climb would keep them from ever running here. So they
get stand-ins, which can be named, subclassed and listed, and which climb at any real use.
"""

import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NoReturn

from rung_wasm.climbing import climb
from rung_wasm.packages import IN_IMAGE

FOLDERS = ("/usr/local/lib/python3.13/dist-packages", "/usr/lib/python3/dist-packages")
NEED = "native code"
# A package, and one that only makes it faster, and so can be absent.
SPEED_UPS = {("openpyxl", "lxml")}
SIZES = {"c_int": 4, "c_long": 8, "c_longlong": 8, "c_size_t": 8, "c_ssize_t": 8, "c_void_p": 8}
WINDOWS_ONLY = "OleDLL WINFUNCTYPE WinDLL WinError oledll windll".split()
OPERATORS = "add and floordiv lshift matmul mod mul pow rshift sub truediv xor".split()
USES = (
    """abs bool contains float format ge getitem gt index int invert iter le len lt neg pos
repr str""".split()
    + [side + name for name in OPERATORS for side in ("", "r")]
)

# The packages that something has got a stand-in for, or has done without.
withheld: set[str] = set()


def is_loading(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>" and frame.f_code.co_filename.startswith(FOLDERS)


def _looker() -> str | None:
    """The package that is being imported, unless the job's own code has run since."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(("<frozen ", "/usr/")):
        if is_loading(frame):
            return str(frame.f_globals.get("__name__")).partition(".")[0]
        frame = frame.f_back
    return None


def _member(path: str, name: str) -> type:
    is_special = name.startswith("__") and name not in ("__all__", "__version__")
    if is_special or (path == "ctypes" and name in WINDOWS_ONLY):
        raise AttributeError(name, name=name, obj=sys)
    if not _looker():
        climb(f"{path}.{name}", NEED)
    # An exception, so that an `except` clause can name it.
    return Thing(name, (Exception,), {"__module__": path})


def _use(thing: type, *args: object, **kwargs: object) -> NoReturn:
    climb(f"{thing.__module__}.{thing.__name__}", NEED)


class Thing(type):
    """Whatever a stand-in for a module is asked for."""

    def __getattr__(cls, name: str) -> type:
        return _member(f"{cls.__module__}.{cls.__name__}", name)

    def __eq__(cls, other: object) -> bool:
        # `typing` compares the members of a union with each other.
        return cls is other if _looker() and not _is_value(other) else _use(cls)

    def __call__(cls, *args: Any, **kwargs: object) -> int:
        is_sizeof = (cls.__module__, cls.__name__) == ("ctypes", "sizeof") and args
        return (is_sizeof and SIZES.get(getattr(args[0], "__name__", ""))) or _use(cls)

    __hash__ = type.__hash__


def _is_value(item: object) -> bool:
    return type(item) in (bool, bytes, float, int, list, str, tuple)


for _name in USES:
    setattr(Thing, f"__{_name}__", _use)


class Finder:
    def __init__(self, present: set[str]) -> None:
        """`present` names the image's packages that can really be imported."""
        self.present = present

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if name != top and not _is_stand_in(sys.modules.get(top)):
            return None
        if top != "ctypes" and (top not in IN_IMAGE or top in self.present):
            return None
        looker = _looker()
        if looker is None:
            return None if name == top else climb(f"import {name}", NEED)
        withheld.add(top)
        if (looker, top) in SPEED_UPS:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return ModuleSpec(name, self, origin="built-in", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _member(module.__name__, name)


def _is_stand_in(module: object) -> bool:
    return isinstance(getattr(module, "__loader__", None), Finder)
