"""Resolves wanted.txt with pip, and writes lock.txt. It needs CPython 3.13 on x86-64 Linux.

A locked release stays for as long as wanted.txt allows all of them. `--upgrade` takes the newest.
"""

import argparse
import hashlib
import platform
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

FOLDER = Path(__file__).parent
WANTED = FOLDER / "wanted.txt"
CONSTRAINTS = FOLDER / "constraints.txt"
LOCK = FOLDER / "lock.txt"
HEADER = "# The default Python environment, for CPython 3.13 on x86-64. lock.py writes this file.\n"


@dataclass
class Wheel:
    """What the lock says of one wheel."""

    name: str
    version: str
    file: str
    sha256: str
    entries: list[str]
    modules: list[str]
    requirements: list[Requirement]
    extras: list[str]
    entry_points: list[str]

    @property
    def is_pure(self) -> bool:
        return self.file.endswith("-none-any.whl")


def read_wheel(path: Path) -> Wheel:
    with zipfile.ZipFile(path) as archive:
        paths = [name for name in archive.namelist() if not name.endswith("/")]
        (metadata_path,) = (p for p in paths if p.count("/") == 1 and p.endswith("-info/METADATA"))
        metadata = BytesHeaderParser().parsebytes(archive.read(metadata_path))
        points_path = metadata_path.replace("METADATA", "entry_points.txt")
        entry_points = archive.read(points_path).decode() if points_path in paths else ""
    entries = {p.partition("/")[0] for p in paths}
    code = (p for p in paths if p.endswith((".py", ".so")))
    tops = {p.partition("/" if "/" in p else ".")[0] for p in code}
    return Wheel(
        name=canonicalize_name(metadata["Name"]),
        version=metadata["Version"],
        file=path.name,
        sha256=hashlib.sha256(path.read_bytes()).hexdigest(),
        entries=sorted(entry for entry in entries if not entry.endswith(".data")),
        modules=sorted(top for top in tops if top.isidentifier()),
        requirements=[Requirement(line) for line in metadata.get_all("Requires-Dist", [])],
        extras=metadata.get_all("Provides-Extra", []),
        entry_points=entry_points.splitlines(),
    )


def download(*arguments: str, quiet: bool = False) -> list[Wheel] | None:
    """Returns the wheels that pip picks, or None if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--quiet"]
        pip = subprocess.run([*command, f"--dest={folder}", *arguments], capture_output=quiet)
        if pip.returncode != 0:
            return None
        return [read_wheel(path) for path in Path(folder).iterdir()]


def resolve(upgrade: bool) -> list[Wheel]:
    wanted = [f"--requirement={WANTED}", f"--constraint={CONSTRAINTS}"]
    wheels = None
    if LOCK.exists() and not upgrade:
        pins = [line.split()[0] for line in LOCK.read_text().splitlines() if "--hash" in line]
        with tempfile.NamedTemporaryFile("w") as constraints:
            print(*pins, sep="\n", file=constraints, flush=True)
            wheels = download(*wanted, f"--constraint={constraints.name}", quiet=True)
    wheels = wheels or download(*wanted)
    if wheels is None:
        sys.exit(f"pip cannot resolve {WANTED}")
    return wheels


def prefer_pure(wheel: Wheel) -> Wheel:
    """Returns the release's pure wheel if it has one, since that runs in wasm too."""
    if wheel.is_pure:
        return wheel
    pure = download("--no-deps", "--platform=any", f"{wheel.name}=={wheel.version}", quiet=True)
    return pure[0] if pure else wheel


def requirements_of(wheels: dict[str, Wheel], wheel: Wheel, extra: str = "") -> set[Requirement]:
    """Returns what `wheel[extra]` requires here, with what the extras that it asks for require."""
    found: set[Requirement] = set()
    waiting = [(wheel, extra)]
    while waiting:
        wheel, extra = waiting.pop()
        for requirement in set(wheel.requirements) - found:
            if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
                found.add(requirement)
                if required := wheels.get(canonicalize_name(requirement.name)):
                    waiting += [(required, its_extra) for its_extra in requirement.extras]
    return found


def is_satisfied(wheels: dict[str, Wheel], requirement: Requirement) -> bool:
    wheel = wheels.get(canonicalize_name(requirement.name))
    return wheel is not None and requirement.specifier.contains(wheel.version, prereleases=True)


def entry(wheels: dict[str, Wheel], wheel: Wheel) -> str:
    requires = {canonicalize_name(each.name) for each in requirements_of(wheels, wheel)}
    extras = {
        canonicalize_name(extra)
        for extra in wheel.extras
        if all(is_satisfied(wheels, each) for each in requirements_of(wheels, wheel, extra))
    }
    fields: list[tuple[str, Sequence[str]]] = [
        ("wheel", [wheel.file]),
        ("entries", wheel.entries),
        ("modules", wheel.modules),
        ("requires", sorted(requires)),
        ("extras", sorted(extras)),
    ]
    lines = [f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}"]
    lines += [f"    # {key}: {' '.join(words)}" for key, words in fields if words]
    # The wasm tier has the pure packages' own files.
    if not wheel.is_pure:
        lines += [f"    # entry-points: {line}".rstrip() for line in wheel.entry_points]
    return "".join(f"{line}\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upgrade", action="store_true", help="take the newest releases")
    upgrade = parser.parse_args().upgrade
    if (sys.version_info[:2], sys.platform, platform.machine()) != ((3, 13), "linux", "x86_64"):
        sys.exit("pip reads requirements as the running Python would: use 3.13 on x86-64 Linux")
    wheels = {wheel.name: prefer_pure(wheel) for wheel in resolve(upgrade)}
    LOCK.write_text(HEADER + "".join(entry(wheels, wheels[name]) for name in sorted(wheels)))


if __name__ == "__main__":
    main()
