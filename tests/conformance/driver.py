"""Runs a module of CPython's test suite inside a sandbox, and prints each case's result."""

import collections
import importlib
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any

SUITE = "/suite"

cases: dict[str, unittest.TestCase] = {}


class Result(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.failures, self.errors, self.skipped, self.unexpectedSuccesses = [], [], [], []

    def stopTest(self, test: Any) -> None:
        super().stopTest(test)
        faults = [text[-400:] for _, text in self.failures + self.errors]
        faults += ["an unexpected success" for _ in self.unexpectedSuccesses]
        skips = [why for case, why in self.skipped if case is test]
        verdict = "fail" if faults else "skip" if skips else "pass"
        os.write(1, f"\n@case {test.unique_name} {verdict} {faults[:1] + skips!a}\n".encode())


def load(name: str) -> None:
    sys.path.insert(0, SUITE)
    # As `python -m test` does by default: no network, and no very slow or large cases.
    vars(importlib.import_module("test.support")).update(use_resources=[], verbose=0)
    seen = collections.Counter[str]()
    for case in _flatten(unittest.defaultTestLoader.loadTestsFromName(f"test.{name}")):
        label = "_".join(ascii(case.id())[1:-1].split())
        seen[label] += 1
        label += f"#{seen[label]}" if seen[label] > 1 else ""
        vars(case)["unique_name"], cases[label] = label, case


def run(*names: str) -> None:
    unittest.TestSuite(cases[name] for name in names if name in cases).run(Result())


def _flatten(suite: Any) -> Iterator[unittest.TestCase]:
    for member in suite:
        yield from _flatten(member) if isinstance(member, unittest.TestSuite) else [member]


if __name__ == "__main__":
    load(sys.argv[1])
    run(*cases)
