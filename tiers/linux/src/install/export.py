"""Lists an install's pure Python for the wasm tier, as wasm-runtimes/src/pack/bundle.rs reads it.

The arguments are `project:NAME` and `module:NAME` for what was asked for, which the image may
have had already, and `native:NAME` for the image's native packages that wasm may have too. The last
line of standard error names those that are needed; or, with status 3, says why nothing is listed.
"""

import marshal
import os
import re
import sys
from collections.abc import Iterator
from importlib import machinery, metadata
from importlib.util import MAGIC_NUMBER, cache_from_source
from typing import NoReturn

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


class Project:
    def __init__(self, folder: str, record: str) -> None:
        self.folder, self.name = folder, normal(record.split("-")[0].removesuffix(".egg"))
        self.about = metadata.Distribution.at(f"{folder}/{record}")

    def tops(self) -> set[str]:
        """The names that it can be imported by."""
        listed = self.about.read_text("RECORD") or self.about.read_text("top_level.txt") or ""
        tops = {re.split(r"[/,.]", line)[0] for line in listed.splitlines()}
        if not tops:
            # Debian leaves both lists out of some, whose names are close enough: attrs has `attr`.
            tops = {top_of(it) for it in os.listdir(self.folder)}
            tops = {it for it in tops if self.name.startswith(normal(it))}
        return {it for it in tops if it.isidentifier() and it != "__pycache__"}

    def requires(self) -> Iterator[str]:
        for line in self.about.requires or ():
            if "extra" not in line.partition(";")[2]:
                yield normal(re.split(r"[^\w.-]", line)[0])

    def native_files(self) -> list[str]:
        tops = self.tops()
        own = [f"{self.folder}/{it}" for it in os.listdir(self.folder) if top_of(it) in tops]
        inside = (f"{at}/{it}" for top in own for at, _, names in os.walk(top) for it in names)
        return [path for path in (*own, *inside) if path.endswith(".so")]


def top_of(entry: str) -> str:
    return entry.partition(".")[0]


def gather(asked: dict[str, list[str]]) -> tuple[list[Project], list[str]]:
    """The projects to copy, the image's first, and the native ones that they need."""
    local, image = (
        {it.name: it for it in (Project(at, name) for name in os.listdir(at) if is_metadata(name))}
        for at in (LOCAL, IMAGE)
    )
    pending = [*local, *map(normal, asked["project"])]
    if modules := set(map(top_of, asked["module"])):
        pending += [name for name, project in image.items() if project.tops() & modules]
    found: dict[str, Project] = {}
    needs = set()
    while pending:
        name = pending.pop()
        if name in asked["native"] and name not in local:
            needs.add(name)
        elif name not in found and (project := local.get(name) or image.get(name)):
            found[name] = project
            pending += project.requires()
    return sorted(found.values(), key=lambda it: (it.folder, it.name)), sorted(needs)


def speed_ups(project: Project) -> set[str]:
    """The native files that it can do without. It is refused if it needs all that it has."""
    native = project.native_files()
    spare = {it for it in native if os.path.exists(re.sub(r"\.[^/]*$", ".py", it))}
    if native and not spare and sum(map(os.path.getsize, native)) <= MAX_NATIVE:
        spare = missed_by(project, set(native))
    if native and not spare:
        refuse(f"{project.name}, for pip, has native code")
    return spare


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


def copy(folder: str, left_out: set[str], vm_only: set[str]) -> None:
    write("d", folder)
    has_cache = False
    for entry in os.scandir(folder):
        path = entry.path
        if path in left_out or entry.name == "__pycache__":
            continue
        elif path in vm_only or path.endswith(".so") or (entry.name == "tests" and entry.is_dir()):
            write("v", path)
        elif entry.is_symlink():
            write("l", path, os.fsencode(os.readlink(path)))
        elif entry.is_dir():
            copy(path, left_out, vm_only)
        elif entry.is_file():
            write("f", path, contents := read(path))
            if path.endswith(".py") and (code := bytecode(path, contents)):
                if not has_cache:
                    write("d", f"{folder}/__pycache__")
                write("f", cache_from_source(path), code)
                has_cache = True


def main() -> None:
    asked: dict[str, list[str]] = {"project": [], "module": [], "native": []}
    for kind, _, name in (word.partition(":") for word in sys.argv[1:]):
        asked[kind].append(name)
    os.makedirs(LOCAL, exist_ok=True)
    if {"sitecustomize", "usercustomize"} & set(map(top_of, os.listdir(LOCAL))):
        refuse("a package that customises Python's start needs a newly started one")
    projects, needs = gather(asked)
    spare = {project: speed_ups(project) for project in projects}
    wanted = {top for project in projects if project.folder == IMAGE for top in project.tops()}
    others = [it for it in os.listdir(IMAGE) if top_of(it) not in wanted and not is_metadata(it)]

    write("d", NOTES)
    notes = {
        "modules": wanted | {top_of(it) for it in os.listdir(LOCAL) if not is_metadata(it)},
        "slowed": {top for project in projects if spare[project] for top in project.tops()},
    }
    for name, words in notes.items():
        write("f", f"{NOTES}/{name}", " ".join(sorted(words - {"__pycache__"})).encode())
    for folder in LOCAL, IMAGE, EXTENSIONS:
        copy(folder, set().union(*spare.values()), {f"{IMAGE}/{it}" for it in others})
    print("needs", *needs, file=sys.stderr)


if __name__ == "__main__":
    main()
