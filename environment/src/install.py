"""Installs the wheels in `files` under the root argv[1], with the modification time argv[2]."""

import multiprocessing
import os
import py_compile
import runpy
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(sys.argv[1])
MODIFIED_AT = int(sys.argv[2])


def install() -> None:
    os.environ.clear()
    os.environ["PIP_CONFIG_FILE"] = os.devnull
    # pip writes this in the first line of each command.
    sys.executable = "/usr/bin/python3"
    # Debian's Python adds `local` to the prefix.
    sys.argv[1:] = [
        *("install", f"--root={ROOT}", "--prefix=/usr", "--ignore-installed", "--no-compile"),
        *("--no-deps", "--no-index", "--find-links=files", "--requirement=requirements.txt"),
        *("--no-cache-dir", "--disable-pip-version-check", "--break-system-packages"),
        *("--root-user-action=ignore", "--no-warn-script-location"),
    ]
    try:
        runpy.run_module("pip", run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise


def compile_module(source: Path) -> None:
    """Writes bytecode that is checked against the source's time, so that a job's edit counts."""
    py_compile.compile(
        str(source),
        dfile=f"/{source.relative_to(ROOT)}",
        optimize=0,
        invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP,
        # Some packages have templates that are named as modules.
        quiet=2,
    )


def set_times() -> None:
    for path in (ROOT / "usr").rglob("*"):
        os.utime(path, (MODIFIED_AT, MODIFIED_AT))


def main() -> None:
    os.umask(0o022)
    install()
    set_times()
    warnings.simplefilter("ignore")
    sources = (ROOT / "usr/local/lib").rglob("*.py")
    # The packages' own tests are much of the source, and jobs do not import them.
    modules = [path for path in sources if "tests" not in path.relative_to(ROOT).parts]
    # The pool's locks are files there.
    if os.access("/dev/shm", os.W_OK):
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
            list(pool.map(compile_module, modules, chunksize=32))
    else:
        for module in modules:
            compile_module(module)
    set_times()


if __name__ == "__main__":
    main()
