"""Copies the locked wheel's files from the folder argv[1] to argv[2], less the row's `vm_only`.

A Linux library keeps only its name. An import finds a native module by that name, and then gets
the one that is linked in, or climbs.
"""

import shutil
import sys
import tomllib
from pathlib import Path


def main() -> None:
    wheel = Path(sys.argv[1])
    row = tomllib.loads(Path("package.toml").read_text())
    left_out = {wheel / path for path in row.get("vm_only", [])}
    if missing := [str(path) for path in left_out if not path.exists()]:
        sys.exit(f"vm_only names what the wheel lacks: {', '.join(sorted(missing))}")

    def ignore(folder: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if Path(folder, name) in left_out or name == "__pycache__" or name.endswith(".pyi")
        ]

    def copy(source: str, target: str) -> None:
        if ".so" in Path(source).suffixes:
            Path(target).touch()
        else:
            shutil.copy2(source, target)

    shutil.copytree(wheel, sys.argv[2], ignore=ignore, copy_function=copy)


if __name__ == "__main__":
    main()
