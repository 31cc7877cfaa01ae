"""Takes in the packages that are installed while an interpreter lives.

A new package can be imported at once, also one that a `.pth` file brings. A package is *stale* if
the interpreter had loaded it before it changed, or if a loaded library looked for it while that
library was imported. Only a restart mends that, so each cell's report names the stale packages.

In Linux this watches the package folders. In wasm, the host names what has changed in the VM's.
"""

from __future__ import annotations

import sys
from os import scandir, stat

from rung_cell.records import write, write_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import FrameType
    from typing import Any

    from rung_cell.records import Request, Send

PACKAGE_FOLDERS = ("/dist-packages/", "/site-packages/")
METADATA = (".dist-info", ".egg-info")


class Installs:
    """What the interpreter knows of its packages."""

    # Each package folder, with its time of change, or `None` while it does not exist.
    folders: dict[str, int | None] = {}
    # The metadata folders and `.pth` files in those, with their times of change.
    entries: dict[str, int] = {}
    # For each top-level name, the library modules that looked for it while they were imported.
    seekers: dict[str, set[str]] = {}
    stale: set[str] = set()
    has_new_stale = False


class ImportWatcher:
    """The first finder. It hears of each import, and leaves the search to the others."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        # An install adds nothing below a regular package without replacing that.
        if type(path) is list:
            return None
        has_changed = _refresh()
        if path is None and (seeker := _importing_library()):
            Installs.seekers.setdefault(name, set()).add(seeker)
        if has_changed:
            # A `.pth` file may have added a finder, which the search under way does not know.
            return sys.modules["_frozen_importlib"]._find_spec(name, path, target)
        return None


def watch_imports() -> None:
    """Starts to note what libraries look for."""
    if ImportWatcher not in sys.meta_path:
        sys.meta_path.insert(0, ImportWatcher)


def watch_folders() -> None:
    """Starts to watch for installs, which only Linux can see."""
    if not Installs.folders:
        import site

        own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
        Installs.folders = {it: _time_of(it) for it in [*own, *site.getsitepackages()]}
        Installs.entries = _list_entries()
    watch_imports()


def report(request: Request, send: Send) -> None:
    """Names the stale packages, at the end of a cell."""
    if Installs.folders:
        _refresh()
    elif b"installed" in request.fields:
        names = request.values(b"installed")
        _note_stale(name for name in names if _is_loaded(name) or _was_sought(name))
    if Installs.stale:
        write_text(send, b"stale_packages", " ".join(sorted(Installs.stale)))
        if Installs.has_new_stale:
            write(send, b"new_stale_package")
        Installs.has_new_stale = False


def _refresh() -> bool:
    """Takes in what has been installed since the last look, and returns whether anything has."""
    folders = {folder: _time_of(folder) for folder in Installs.folders}
    if folders == Installs.folders:
        return False
    new_folders = [it for it in folders if Installs.folders[it] is None and folders[it] is not None]
    Installs.folders = folders
    before = Installs.entries
    Installs.entries = _list_entries()
    changed = [path for path, time in Installs.entries.items() if before.get(path) != time]

    earlier_projects = {_project(path) for path in before if path.endswith(METADATA)}
    for path in changed:
        if path.endswith(METADATA):
            modules = _modules_of(path)
            _note_stale(filter(_is_loaded, modules))
            if _project(path) not in earlier_projects:
                _note_stale(filter(_was_sought, {it.partition(".")[0] for it in modules}))
    _note_stale(name for name in list(sys.modules) if "." not in name and _is_removed(name))

    for folder in new_folders:
        _add_to_path(folder)
    _forget_searches()
    for path in sorted(changed):
        if path.endswith(".pth"):
            _read_path_file(path)
    return True


def _time_of(path: str) -> int | None:
    try:
        return stat(path).st_mtime_ns
    except OSError:
        return None


def _list_entries() -> dict[str, int]:
    entries = {}
    for folder in Installs.folders:
        try:
            with scandir(folder) as listing:
                paths = [entry.path for entry in listing if not entry.name.startswith((".", "~"))]
        except OSError:
            continue
        for path in paths:
            if path.endswith((*METADATA, ".pth")) and (time := _time_of(path)) is not None:
                entries[path] = time
    return entries


def _project(metadata: str) -> str:
    """The name in `name-1.0.dist-info`, in the spelling that installers agree on."""
    stem = metadata.rpartition("/")[2].rpartition(".")[0]
    return stem.partition("-")[0].lower().replace(".", "_")


def _modules_of(metadata: str) -> set[str]:
    """The dotted names of a distribution's modules. Debian's packages list only the top ones."""
    modules = set()
    for line in _lines(f"{metadata}/RECORD"):
        path = line.partition(",")[0]
        if path.endswith((".py", ".so")):
            modules.add(path.partition(".")[0].removesuffix("/__init__").replace("/", "."))
    return modules or set(_lines(f"{metadata}/top_level.txt")) or {_project(metadata)}


def _lines(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []


def _is_in_package_folder(path: str) -> bool:
    return any(folder in path for folder in PACKAGE_FOLDERS)


def _installed_file(name: str) -> str | None:
    """The file of a module that was loaded from a package folder."""
    try:
        # Any other way to an attribute would load a lazy module.
        path = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    except (KeyError, AttributeError):
        return None
    return path if isinstance(path, str) and _is_in_package_folder(path) else None


def _is_loaded(name: str) -> bool:
    return _installed_file(name) is not None


def _is_removed(name: str) -> bool:
    """Whether a loaded module's file is gone, as when an editable install takes its place."""
    path = _installed_file(name)
    return path is not None and _time_of(path) is None


def _was_sought(name: str) -> bool:
    """Whether a library did without this package. One whose import failed will look again."""
    seekers = Installs.seekers.get(name, ())
    return name not in sys.modules and any(seeker in sys.modules for seeker in seekers)


def _importing_library() -> str | None:
    """The installed module whose own import has led here, with none of the job's code between."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if _is_in_package_folder(code.co_filename):
            if code.co_name == "<module>":
                return str(frame.f_globals.get("__name__"))
        elif code.co_name == "<module>" or not code.co_filename.startswith(("<frozen ", "/usr/")):
            break
        frame = frame.f_back
    return None


def _note_stale(modules: Iterable[str]) -> None:
    names = {module.partition(".")[0] for module in modules}
    # A private name is a helper of a public one, or of a `.pth` file.
    names = {name for name in names if name.isidentifier() and not name.startswith("_")}
    if not names <= Installs.stale:
        Installs.stale |= names
        Installs.has_new_stale = True


def _add_to_path(folder: str) -> None:
    """Puts a package folder that has come into being where a new interpreter would have it."""
    if folder not in sys.path:
        order = list(Installs.folders)
        later = order[order.index(folder) + 1 :]
        places = [index for index, entry in enumerate(sys.path) if entry in later]
        sys.path.insert(min(places, default=len(sys.path)), folder)


def _forget_searches() -> None:
    """Does `importlib.invalidate_caches`, which itself imports much, for the path's finders."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None or folder in Installs.folders:
            del sys.path_importer_cache[folder]
    namespace_path = sys.modules["_frozen_importlib_external"]._NamespacePath
    namespace_path._epoch = getattr(namespace_path, "_epoch", 0) + 1


def _read_path_file(path: str) -> None:
    import site

    folder, _, name = path.rpartition("/")
    # setuptools keeps an editable install's map of packages in a module beside its `.pth` file.
    stem = "".join(it if it.isalnum() else "_" for it in name.removesuffix(".pth"))
    sys.modules.pop(f"{stem}_finder", None)
    site.addpackage(folder, name, None)
