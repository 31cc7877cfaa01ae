"""Expands numpy's templates and runs its code generators, with the results beside the sources.

The arguments are the source's package folder, and the locked wheel's, which must be of its version.
"""

import runpy
import sys
from pathlib import Path


def run(script: Path, *arguments: object) -> None:
    sys.argv = [str(script), *map(str, arguments)]
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


def main() -> None:
    source, wheel = (Path(argument).resolve() for argument in sys.argv[1:])
    ours, theirs = (runpy.run_path(f"{it}/version.py")["version"] for it in (source, wheel))
    if ours != theirs:
        sys.exit(f"the lock has numpy {theirs}, and this rung can build only {ours}")

    core, tools = source / "_core", source / "_build_utils"
    generators = core / "code_generators"
    run(generators / "generate_umath.py", "-o", core / "__umath_generated.c")
    run(generators / "generate_umath_doc.py", "-o", core / "_umath_doc_generated.h")
    run(generators / "generate_numpy_api.py", "-o", core)
    run(generators / "generate_ufunc_api.py", "-o", core)
    for template in core.glob("src/[cmnu]*/*.src"):
        run(tools / "process_src_template.py", template, "-o", template.with_suffix(""))
    for template in source.glob("random/*.p??.in"):
        run(tools / "tempita.py", template, "-o", template.with_suffix(""))


if __name__ == "__main__":
    main()
