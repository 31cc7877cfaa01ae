"""Finds the installed packages: the default environment's, and those of a job's bundle.

Their folders list all that the VM's do. A name there is imported from its files if its package is
pure Python or is linked in, and is otherwise left to native.py.
"""

import os
import site
import sys
from importlib import machinery
from types import TracebackType
from typing import Any

from rung_cell import failure, import_hooks
from rung_wasm import adapting, native, optional
from rung_wasm.packages import FOLDERS, PROVIDED, PURE, SITE

# The Linux tier's export.py writes them.
BUNDLE_NOTES = "/usr/lib/rung/bundle"

# The top-level names that are imported from their files.
modules = set(PURE)


class Bundle:
    """What is known of the job's bundle."""

    # Whether its notes have been read, which a template's snapshot has done.
    is_read = False
    # The top-level modules that it brings, and does not inherit from the environment.
    modules: set[str] = set()


class Finder(machinery.FileFinder):
    """The finder of one folder of packages."""

    _path_cache: set[str]

    def find_spec(self, fullname: str, target: Any = None) -> machinery.ModuleSpec | None:
        if fullname in modules and fullname not in PROVIDED:
            return super().find_spec(fullname, target)
        # The folder never changes here, and a search for nothing has it listed.
        if not self._path_cache:
            super().find_spec("?")
        entries = self._path_cache
        # A bundle with another release of a linked package lacks the locked one's metadata.
        if PROVIDED.get(fullname) in entries and self.path == SITE:
            return super().find_spec(fullname, target)
        if fullname in entries:
            return native.spec_of_package(fullname, self.path, entries)
        for suffix in machinery.all_suffixes():
            if fullname + suffix in entries:
                return native.spec_of_module(fullname, f"{self.path}/{fullname}{suffix}")
        return None


def install() -> None:
    """Prepares the snapshot."""
    forget_listings()
    finders: list[Any] = sys.meta_path
    finders.insert(0, optional.Finder())
    # The runner's finder asks this one, so a module may have hooks of both.
    finders.insert(finders.index(import_hooks.Finder) + 1, adapting.Finder())
    vars(failure).update(report=_report)


def forget_listings() -> None:
    """For a snapshot whose jobs may have a bundle in these folders."""
    for folder in FOLDERS:
        sys.path_importer_cache[folder] = Finder(folder, *native.LOADERS)


def read_bundle() -> None:
    """Does nothing if there is no bundle, or if the snapshot has it already."""
    if Bundle.is_read or not os.access(f"{BUNDLE_NOTES}/modules", os.F_OK):
        return
    Bundle.is_read = True
    for name, names in ("modules", Bundle.modules), ("slowed", native.slowed):
        with open(f"{BUNDLE_NOTES}/{name}", encoding="utf-8") as file:
            names.update(file.read().split())
    modules.update(Bundle.modules)
    site.addsitedir(SITE)


def loaded() -> list[str]:
    """The top-level modules that have been imported from the packages' files."""
    return sorted(name for name in modules.intersection(sys.modules) if not _is_the_jobs_own(name))


def _is_the_jobs_own(name: str) -> bool:
    origin = getattr(getattr(sys.modules[name], "__spec__", None), "origin", None)
    return isinstance(origin, str) and not origin.startswith(FOLDERS)


def _report(error: BaseException, *rest: object, report: Any = failure.report) -> int:
    climb_if_doubtful(error)
    return int(report(error, *rest))


def climb_if_doubtful(error: BaseException) -> None:
    """An error that may come of a missing native module is for the VM to judge."""
    lacking = optional.withheld() | native.slowed.intersection(sys.modules)
    if lacking and _may_come_of(error, lacking):
        first = min(lacking - sys.stdlib_module_names or lacking)
        optional.climb_for(f"{type(error).__name__} beside {first}", first, "its native code")


def _may_come_of(error: BaseException, lacking: set[str]) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, type(sys)):
        if str(vars(error.obj).get("__name__")).partition(".")[0] in lacking:
            return True
    if isinstance(error, ImportError):
        # pandas words its own error for a missing module, and gives that no name.
        cause = error.__cause__ or error.__context__
        name = error.name or (cause.name if type(cause) is ModuleNotFoundError else None)
        if not isinstance(name, str) or name.partition(".")[0] in lacking:
            return True
    link: TracebackType | None = error.__traceback__
    while link and not optional.is_loading(link.tb_frame):
        link = link.tb_next
    return link is not None
