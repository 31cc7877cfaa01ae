"""The test suites that run.py knows, by the names of their Debian source packages."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path


@dataclasses.dataclass(frozen=True)
class Suite:
    # A script in `guest`. Given the package's name and a test's, it exits with 0 if the test
    # passes, and with 77 if it is skipped.
    driver: str
    # The files and folders of the source that a job gets.
    kept: tuple[str, ...]
    # Finds the tests' names in the unpacked source.
    list_tests: Callable[[Path], list[str]]


def automake_list(makefile: str, variable: str) -> Callable[[Path], list[str]]:
    """Returns a function that reads the plain words of a Makefile's variable."""

    def read(source: Path) -> list[str]:
        text = (source / makefile).read_text().replace("\\\n", " ")
        values = re.findall(rf"(?m)^{variable} \+?=(.*)", text)
        return [word for value in values for word in value.split() if "$" not in word]

    return read


def bash_tests(source: Path) -> list[str]:
    collections = {"run-all", "run-gprof", "run-minimal"}
    return sorted(it.name for it in source.glob("tests/run-*") if it.name not in collections)


SUITES = {
    "bash": Suite("bash.sh", ("tests",), bash_tests),
    "coreutils": Suite(
        "gnu.sh",
        ("tests", "init.cfg", ".tarball-version"),
        automake_list("tests/local.mk", "all_tests"),
    ),
    "grep": Suite(
        "gnu.sh", ("tests", ".tarball-version"), automake_list("tests/Makefile.am", "TESTS")
    ),
    "sed": Suite(
        "gnu.sh",
        ("testsuite", "init.cfg", ".tarball-version"),
        automake_list("testsuite/local.mk", "T"),
    ),
}
