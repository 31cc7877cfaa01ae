"""The pure Python packages that a job has declared. The Linux tier's export.py listed them."""

import os
import site
import sys
from importlib import machinery
from types import TracebackType
from typing import Any

from rung_cell import failure
from rung_wasm import optional, packages
from rung_wasm.climbing import climb

NOTES = "/usr/lib/rung/bundle"
LOCAL, IMAGE = optional.FOLDERS

# The names that it can be imported by, and those of them whose native speed-ups are left out.
modules: set[str] = set()
_slowed: set[str] = set()


class Finder(machinery.FileFinder):
    """Leaves the image's other packages to the finders that know them."""

    def find_spec(self, fullname: str, target: Any = None) -> machinery.ModuleSpec | None:
        return super().find_spec(fullname, target) if fullname in modules else None


def install() -> None:
    """Does nothing if there is no bundle, or if the snapshot has it already."""
    if modules or not os.access(f"{NOTES}/modules", os.F_OK):
        return
    for name, names in ("modules", modules), ("slowed", _slowed):
        with open(f"{NOTES}/{name}", encoding="utf-8") as file:
            names.update(["", *file.read().split()])
    del sys.path_importer_cache[LOCAL]
    image = sys.path_importer_cache[IMAGE] = sys.path_hooks[-1](IMAGE)
    image.__class__ = Finder
    sys.meta_path.insert(0, optional.Finder(modules.union(packages.PROVIDED)))
    vars(failure).update(report=_report)
    site.addsitedir(LOCAL)


def loaded() -> list[str]:
    """Its packages that have been imported."""
    return sorted(modules.intersection(sys.modules))


def _report(error: BaseException, send: object, report: Any = failure.report) -> int:
    """An error that may come of a missing native module is for the VM to judge."""
    without = sorted(optional.withheld | _slowed.intersection(sys.modules))
    if without and _is_about_a_module(error):
        climb(f"{type(error).__name__} beside {without[0]}", "its native code")
    return int(report(error, send))


def _is_about_a_module(error: BaseException) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, type(sys)):
        return True
    link: TracebackType | None = error.__traceback__
    while link and not optional.is_loading(link.tb_frame):
        link = link.tb_next
    return link is not None or isinstance(error, ImportError)
