"""Lists an install's pure Python for the wasm tier, as wasm-runtimes/src/pack/bundle.rs reads it.

The arguments are `project:NAME` for what was asked for, which the image may have had already;
`locked:NAME:NEEDS:ENTRIES` for each package of the default environment, with the native packages
that it needs and its entries in LOCAL; and `native:NAME` for the native packages that wasm may
have. The last line of standard error names those that are needed; or, with status 3, says why
nothing is listed.
"""

import marshal
import os
import re
import site
import sys
from collections.abc import Iterator
from importlib import machinery, metadata
from importlib.util import MAGIC_NUMBER, cache_from_source
from typing import NamedTuple, NoReturn

LOCAL = "/usr/local/lib/python3.13/dist-packages"
IMAGE = "/usr/lib/python3/dist-packages"
EXTENSIONS = "/usr/lib/python3.13/lib-dynload"
NOTES = "/usr/lib/rung/bundle"
# More native code than this is no mere speed-up.
MAX_NATIVE = 24 << 20
# Bytecode that is used without a look at its source.
UNCHECKED = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


def refuse(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(3)


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_metadata(name: str) -> bool:
    return name.endswith((".dist-info", ".egg-info"))


class Locked(NamedTuple):
    """A package of the default environment. wasm has its files, so a bundle only refers to them."""

    needs: list[str]
    entries: list[str]

    def record(self) -> str:
        return next(filter(is_metadata, self.entries))

    def is_in_place(self) -> bool:
        """Whether no install has removed it, or put another release or build in its place."""
        record = f"{LOCAL}/{self.record()}"
        return os.path.isdir(record) and not os.path.exists(f"{record}/direct_url.json")


class Project:
    """A package that has been installed on top of the default environment."""

    def __init__(self, record: str) -> None:
        self.name = normal(record.split("-")[0].removesuffix(".egg"))
        self.about = metadata.Distribution.at(f"{LOCAL}/{record}")

    def tops(self) -> set[str]:
        """The names that it can be imported by."""
        listed = self.about.read_text("RECORD") or self.about.read_text("top_level.txt") or ""
        tops = {re.split(r"[/,.]", line)[0] for line in listed.splitlines()}
        return {it for it in tops if it.isidentifier() and it != "__pycache__"}

    def requires(self) -> Iterator[str]:
        for line in self.about.requires or ():
            if "extra" not in line.partition(";")[2]:
                yield normal(re.split(r"[^\w.-]", line)[0])

    def native_files(self) -> list[str]:
        tops = self.tops()
        own = [f"{LOCAL}/{it}" for it in os.listdir(LOCAL) if top_of(it) in tops]
        inside = (f"{at}/{it}" for top in own for at, _, names in os.walk(top) for it in names)
        return [path for path in (*own, *inside) if path.endswith(".so")]


def top_of(entry: str) -> str:
    return entry.partition(".")[0]


def native_needs(names: list[str], locked: dict[str, Locked], possible: list[str]) -> list[str]:
    """The native packages that the projects `names` need. One that is not `possible` is refused."""
    needs = [need for name in names if name in locked for need in locked[name].needs]
    for need in needs:
        if need not in possible:
            refuse(f"{need}, for pip, has native code")
    return sorted(set(needs))


def speed_ups(project: Project) -> set[str]:
    """The native files that it can do without. It is refused if it needs all that it has."""
    native = project.native_files()
    spare = set(filter(has_source_beside, native))
    if native and not spare and sum(map(os.path.getsize, native)) <= MAX_NATIVE:
        spare = missed_by(project, set(native))
    if native and not spare:
        refuse(f"{project.name}, for pip, has native code")
    return spare


def has_source_beside(native_file: str) -> bool:
    return os.path.exists(re.sub(r"\.[^/]*$", ".py", native_file))


def missed_by(project: Project, native: set[str]) -> set[str]:
    """Imports it without its native files. If that works, gives those that it tried to load."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        with open(reader) as answer:
            tried = set(answer.read().splitlines())
        return set() if os.waitpid(child, 0)[1] else tried & native
    load = machinery.ExtensionFileLoader.create_module

    def create_module(loader: machinery.ExtensionFileLoader, spec: machinery.ModuleSpec) -> object:
        if loader.path not in native:
            return load(loader, spec)
        os.write(writer, f"{loader.path}\n".encode())
        raise ImportError(spec.name)

    try:
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        setattr(machinery.ExtensionFileLoader, "create_module", create_module)  # noqa: B010
        names = [name for name in project.tops() if not name.startswith("_")]
        for name in names:
            __import__(name)
        os._exit(0 if names else 1)
    finally:
        os._exit(1)


def write(kind: str, path: str, contents: bytes = b"") -> None:
    if "\n" in path:
        refuse("a package has a file with a line break in its name")
    sys.stdout.buffer.writelines([f"{kind} {len(contents)} {path}\n".encode(), contents])


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def bytecode(path: str, source: bytes) -> bytes | None:
    status = os.stat(path)
    stamp = b"".join(int(it).to_bytes(4, "little") for it in (0, status.st_mtime, status.st_size))
    try:
        if (kept := read(cache_from_source(path))).startswith(MAGIC_NUMBER + stamp):
            return UNCHECKED + kept[len(UNCHECKED) :]
    except OSError:
        pass
    try:
        return UNCHECKED + marshal.dumps(compile(source, path, "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return None


def copy(folder: str, spare: set[str], inherited: dict[str, str]) -> None:
    """`inherited` has the folders that are the environment's, each with its package's record."""
    write("d", folder)
    has_cache = False
    for entry in os.scandir(folder):
        path = entry.path
        if entry.name == "__pycache__" or (path in spare and has_source_beside(path)):
            continue
        elif path in spare:
            # rung_wasm/native.py decides what an import of it does.
            write("f", path)
        elif path in inherited and entry.is_dir():
            write("i", path, inherited[path].encode())
        elif path.endswith(".so") or (entry.name == "tests" and entry.is_dir()):
            write("v", path)
        elif entry.is_symlink():
            write("l", path, os.fsencode(os.readlink(path)))
        elif entry.is_dir():
            copy(path, spare, {})
        elif entry.is_file():
            write("f", path, contents := read(path))
            if path.endswith(".py") and (code := bytecode(path, contents)):
                if not has_cache:
                    write("d", f"{folder}/__pycache__")
                write("f", cache_from_source(path), code)
                has_cache = True


def list_names(folder: str) -> None:
    """Lists a folder of Debian's, of which wasm gets only the packages' metadata."""
    write("d", folder)
    for entry in os.scandir(folder) if os.path.isdir(folder) else ():
        if is_metadata(entry.name) and entry.is_dir():
            copy(entry.path, set(), {})
        else:
            write("v", entry.path)


def main() -> None:
    asked: dict[str, list[str]] = {"project": [], "locked": [], "native": []}
    for kind, _, name in (word.partition(":") for word in sys.argv[1:]):
        asked[kind].append(name)
    os.makedirs(LOCAL, exist_ok=True)
    entries = os.listdir(LOCAL)
    if {"sitecustomize", "usercustomize"} & set(map(top_of, entries)):
        refuse("a package that customises Python's start needs a newly started one")
    if os.path.isdir(site.getusersitepackages()):
        refuse("packages in the user's own folder need Linux")

    rows = (row.split(":") for row in asked["locked"])
    locked = {name: Locked(needs.split(), its.split()) for name, needs, its in rows}
    locked = {name: package for name, package in locked.items() if package.is_in_place()}
    records = {entry: it.record() for it in locked.values() for entry in it.entries}
    projects = [Project(it) for it in sorted(entries) if is_metadata(it) and it not in records]
    required = [name for project in projects for name in project.requires()]
    needs = native_needs([*map(normal, asked["project"]), *required], locked, asked["native"])
    spare = {project: speed_ups(project) for project in projects}
    # A project may have put files in another's folder.
    for top in (top for project in projects for top in project.tops()):
        records.pop(top, None)

    write("d", NOTES)
    notes = {
        "modules": {top_of(it) for it in entries if it not in records and not is_metadata(it)},
        "slowed": {top for project in projects if spare[project] for top in project.tops()},
    }
    for name, words in notes.items():
        write("f", f"{NOTES}/{name}", " ".join(sorted(words - {"__pycache__"})).encode())
    inherited = {f"{LOCAL}/{entry}": record for entry, record in records.items()}
    copy(LOCAL, set().union(*spare.values()), inherited)
    list_names(IMAGE)
    list_names(EXTENSIONS)
    print("needs", *needs, file=sys.stderr)


if __name__ == "__main__":
    main()
