"""`copy_suite.py PACKAGE`, in Linux: copies a package's tests, and adds what they need."""

import compileall
import importlib.util
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

# What each suite imports, beyond the default environment.
REQUIREMENTS = {"pandas": ["hypothesis==6.131.0", "sortedcontainers==2.4.0"]}


def main(package: str) -> None:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        sys.exit(f"the image has no package {package}")
    installed = Path(spec.origin).parent
    shutil.copytree(installed / "tests", "tests", ignore=shutil.ignore_patterns("__pycache__"))
    if (installed / "conftest.py").exists():
        shutil.copy(installed / "conftest.py", "conftest.py")
    # matplotlib's tests refuse to load without their pictures, which its wheel leaves out.
    Path("tests/__init__.py").write_text("")
    Path("pytest.ini").write_text("[pytest]\n")
    if package in REQUIREMENTS:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*pip, "--target=site", *REQUIREMENTS[package]], check=True)
        mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
        compileall.compile_dir("site", quiet=1, invalidation_mode=mode)


if __name__ == "__main__":
    main(sys.argv[1])
