"""A stack in the VM. The host's side is tiers/linux/src/vm/stack.rs."""

from __future__ import annotations

import os
import sys

from rung_cell import generators
from rung_cell.folders import LARGE
from rung_stack import extensions, graph, loading, recording
from rung_stack.tier import Tier

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# pyarrow would start a thread for an allocator that it does not use, of which `os.fork` warns.
NO_ARROW_THREAD = ("JE_ARROW_MALLOC_CONF", "background_thread:false")
MADV_POPULATE_READ = 22
# Large libraries, of which a job runs little.
LEFT_ON_DISK = ("arrow", "parquet", "openblas", "gfortran", "/scipy/", "/sklearn/")
# Beside matplotlib's `__init__.py`.
DEFAULT_FONT = "mpl-data/fonts/ttf/DejaVuSans.ttf"


class Linux(Tier):
    """A kernel, and an image whose files the job may change."""

    native_variables = (
        *Tier.native_variables,
        *("OMP_", "GOMP_", "OPENBLAS_", "GOTO_", "ARROW_", "MIMALLOC_", "JE_"),
    )

    def __init__(self) -> None:
        # The free inodes of the root, of which any change to a file of the image takes one.
        self.free_inodes = 0
        # For each folder that the job has put on the path: its stamp, and its names less their
        # suffixes.
        self.listings: dict[str, tuple[object, set[str]]] = {}

    def open_files(self) -> object:
        return os.listdir("/proc/self/fd")

    def has_other_packages(self) -> bool:
        return os.statvfs("/").f_ffree != self.free_inodes

    def changed_files(self, names: set[str]) -> Iterator[str]:
        for name in graph.files.keys() & names:
            path, stamp = graph.files[name]
            if graph.stamp(path) != stamp:
                yield name

    def may_hold(self, entry: str, names: set[str]) -> set[str]:
        try:
            status = os.stat(entry or ".")
            if status.st_size > LARGE:
                return names
            version = status.st_ino, status.st_ctime_ns, status.st_mtime_ns
            if entry not in self.listings or self.listings[entry][0] != version:
                stems = {it.partition(".")[0] for it in os.listdir(entry or ".")}
                self.listings[entry] = version, stems
        except FileNotFoundError:
            return set()
        except (OSError, TypeError, ValueError):
            return names
        return names & self.listings[entry][1]

    def forget_native(self, names: set[str]) -> None:
        extensions.forget(names)


def load(libraries: list[str]) -> None:
    """Adds `libraries` to the stack. After an error, the interpreter is of no use."""
    is_first = not graph.modules
    tier = Linux()
    loading.begin(tier)
    if is_first:
        recording.record("rung_cell.sparing")
        recording.record("_random")
        generators.Watched.base = graph.modules["_random"].Random
        generators.watch()
    os.putenv(*NO_ARROW_THREAD)
    loading.load(libraries)
    os.unsetenv(NO_ARROW_THREAD[0])
    tier.free_inodes = os.statvfs("/").f_ffree
    _page_in()
    _spare(is_first)
    if is_first:
        extensions.install()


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
