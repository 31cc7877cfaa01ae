"""Makes libc.a of this library's objects and musl's, and the answers that `configure` can share.

An object of musl's is left out if one of this library's defines any of its symbols.
"""

import re
import subprocess
import sys
from pathlib import Path

out = Path(sys.argv[1])


def symbols_of(objects: list[Path]) -> dict[Path, dict[str, str]]:
    """Returns the external symbols that each object defines, with `nm`'s letters for them."""
    command = ["llvm-nm", "--defined-only", "--extern-only", "--portability", "--print-file-name"]
    listing = subprocess.run([*command, *objects], check=True, capture_output=True, text=True)
    found: dict[Path, dict[str, str]] = {path: {} for path in objects}
    for line in listing.stdout.splitlines():
        path, name, kind = line.split()[:3]
        found[Path(path.removesuffix(":"))][name] = kind
    return found


def is_replaced(symbols: dict[str, str], taken: set[str]) -> bool:
    """musl's weak symbols with reserved names do not count: they stand in for other objects'."""
    return any(name in taken and (kind != "W" or name[0] != "_") for name, kind in symbols.items())


own = symbols_of([Path(path) for path in sys.argv[2:]])
taken = {name for names in own.values() for name in names}
musl = symbols_of(sorted(Path("musl/src").glob("*/*.o")))
members = own | {path: names for path, names in musl.items() if not is_replaced(names, taken)}

archive = out / "lib/libc.a"
archive.unlink(missing_ok=True)
subprocess.run(["llvm-ar", "qcs", archive, *members], check=True)

functions = {name for names in members.values() for name, kind in names.items() if kind in "TW"}
headers = [path.relative_to("musl/include") for path in Path("musl/include").rglob("*.h")]
answers = [f"ac_cv_func_{name}" for name in functions]
answers += ["ac_cv_header_" + re.sub(r"\W", "_", str(header)) for header in headers]
(out / "config.site").write_text("".join(f": ${{{name}=yes}}\n" for name in sorted(answers)))
