"""The part of `IPython.display` that notebooks commonly use, for a session without IPython."""

import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from rung_cell.runner import display


class Shown:
    """Data of one media type."""

    kind = "text/plain"

    def __init__(self, data: Any = None, *, filename: Any = None, **options: object) -> None:
        self.data: Any = Path(filename).read_bytes() if filename else data

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        return {self.kind: self.data}


class HTML(Shown):
    kind = "text/html"


class Markdown(Shown):
    kind = "text/markdown"


class Latex(Shown):
    kind = "text/latex"


class Math(Shown):
    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        return {"text/latex": f"$\\displaystyle {self.data.strip('$')}$"}


class JSON(Shown):
    kind = "application/json"


class SVG(Shown):
    kind = "image/svg+xml"


class Image(Shown):
    def __init__(self, data: Any = None, *, filename: Any = None, **options: object) -> None:
        super().__init__(data, filename=data if isinstance(data, (str, Path)) else filename)
        self.kind = {b"\xff\xd8": "image/jpeg", b"GI": "image/gif"}.get(self.data[:2], "image/png")


def clear_output(wait: bool = False) -> None:
    """What has been sent cannot be taken back."""


class Loader:
    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        # matplotlib and pandas ask these of any IPython that they find loaded.
        vars(module).update(get_ipython=lambda: None, version_info=(9, 0, 0, ""))
        if module.__name__ == "IPython.display":
            members: list[Any] = [display, clear_output, *Shown.__subclasses__()]
            vars(module).update({member.__name__: member for member in members})
        else:
            vars(module)["display"] = sys.modules["IPython.display"] = ModuleType("IPython.display")
            Loader.exec_module(module.display)


def spec(name: str) -> ModuleSpec:
    loader: Any = Loader
    return ModuleSpec(name, loader, origin="built-in", is_package=name == "IPython")
