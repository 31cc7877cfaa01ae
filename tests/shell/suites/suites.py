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


def gnu_suite(makefile: str, variable: str, *kept: str) -> Suite:
    """Returns a suite whose tests are the plain words of a variable in an automake file."""

    def list_tests(source: Path) -> list[str]:
        text = (source / makefile).read_text().replace("\\\n", " ")
        values = re.findall(rf"(?m)^{variable} \+?=(.*)", text)
        return [word for value in values for word in value.split() if "$" not in word]

    return Suite("gnu.sh", (".tarball-version", *kept), list_tests)


def bash_tests(source: Path) -> list[str]:
    collections = {"run-all", "run-gprof", "run-minimal"}
    return sorted(it.name for it in source.glob("tests/run-*") if it.name not in collections)


SUITES = {
    "bash": Suite("bash.sh", ("tests",), bash_tests),
    "coreutils": gnu_suite("tests/local.mk", "all_tests", "tests", "init.cfg"),
    "diffutils": gnu_suite("tests/Makefile.am", "TESTS", "tests"),
    "findutils": gnu_suite("tests/local.mk", "sh_tests", "tests", "init.cfg"),
    "grep": gnu_suite("tests/Makefile.am", "TESTS", "tests"),
    "gzip": gnu_suite("tests/Makefile.am", "TESTS", "tests"),
    "patch": gnu_suite("tests/Makefile.am", "TESTS", "tests"),
    "sed": gnu_suite("testsuite/local.mk", "T", "testsuite", "init.cfg"),
}
