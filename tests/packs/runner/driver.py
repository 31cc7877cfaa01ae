"""Runs a package's pytest suite inside a sandbox, a step at a time, and prints each verdict.

Each step is one cell, so that a climb takes a session back only to the end of the case before.
"""

import contextlib
import hashlib
import importlib
import io
import json
import os
import shutil
import subprocess
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

SUITE = "/suite"
PICTURES = Path("/pictures")
# Native packages that wasm lacks. Collecting a case must not import one, though running it may.
LINUX_ONLY = ("pyarrow", "scipy")
OPTIONS = [
    *("-c", f"{SUITE}/pytest.ini", "--basetemp=/tmp/pytest", "--assert=plain", "--tb=line"),
    *("--capture=no", "-qq", "-p", "no:cacheprovider", "-p", "no:faulthandler"),
]


class Suite:
    """The state of pytest, and a plugin that hears its reports."""

    session: Any
    cases: dict[str, Any] = {}
    reports: list[Any] = []

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    def pytest_collectreport(self, report: Any) -> None:
        self.reports.append(report)


def start(package: str, is_reference: bool) -> None:
    """Starts pytest. The run that `is_reference` draws the pictures that the other must match."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.path.insert(0, f"{SUITE}/site")
    tests = types.ModuleType(f"{package}.tests")
    tests.__path__ = [f"{SUITE}/tests"]
    vars(importlib.import_module(package))["tests"] = sys.modules[tests.__name__] = tests
    with _collecting():
        if package == "matplotlib":
            _compare_pictures_with_linux(is_reference)
        from _pytest.config import _prepareconfig
        from _pytest.main import Session

        config = _prepareconfig([*OPTIONS, f"{SUITE}/tests"], [Suite()])
        Suite.session = Session.from_config(config)
        _keep_folders(Suite.session)
        # One of pandas' tests reads this option of the cache's plugin.
        config.option.lf = False
        config._do_configure()
        config.hook.pytest_sessionstart(session=Suite.session)


def collect(file: str, share: float, seed: int) -> None:
    """Keeps a `share` of the cases in `file`."""
    Suite.reports.clear()
    with _collecting():
        items = Suite.session.perform_collect([f"{SUITE}/tests/{file}"])
    for item in items:
        draw = hashlib.sha256(ascii((seed, item.nodeid)).encode()).digest()
        # Hypothesis draws other examples in each run.
        is_random = hasattr(getattr(item, "function", None), "hypothesis")
        is_left_out = is_random or item.get_closest_marker("network")
        if int.from_bytes(draw[:4]) < share * 2**32 and not is_left_out:
            Suite.cases[item.nodeid] = item
    _report(file)


def run(case: str) -> None:
    Suite.reports.clear()
    if item := Suite.cases.get(case):
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        _report(case)
    else:
        _print(case, "fail", "it was not collected")


def run_all() -> None:
    for case in Suite.cases:
        run(case)


def _keep_folders(session: Any) -> None:
    """Collects each folder once, since a conftest's fixtures belong to its first node."""
    collect_path, collect_node = session._collect_path, session._collect_one_node
    paths: dict[Path, Any] = {}
    folders: dict[Any, Any] = {}

    def collect_once(node: Any, handle_dupes: bool = True) -> Any:
        if not node.path.is_dir():
            return collect_node(node, handle_dupes)
        if node not in folders:
            folders[node] = collect_node(node, handle_dupes)
        return folders[node]

    session._collect_path = lambda path, _: collect_path(path, paths)
    session._collect_one_node = collect_once


def _report(name: str) -> None:
    for report in Suite.reports:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            return _print(name, "fail", crash.message if crash else str(report.longrepr)[-600:])
    for report in Suite.reports:
        if report.skipped:
            is_skip = isinstance(report.longrepr, tuple)
            why = report.longrepr[2] if is_skip else "it is expected to fail"
            needs_linux = any(f"'{package}" in why for package in LINUX_ONLY)
            return _print(name, "climb" if needs_linux else "skip", why)
    _print(name, "pass", "")


def _print(name: str, verdict: str, why: str) -> None:
    os.write(1, f"\n@verdict {json.dumps([name, verdict, why[:600]])}\n".encode())


@contextlib.contextmanager
def _collecting() -> Iterator[None]:
    """Hides what a test module may look for as it loads, and that only Linux has."""
    names = {*LINUX_ONLY, *(it for it in sys.modules if it.partition(".")[0] in LINUX_ONLY)}
    loaded = {name: sys.modules[name] for name in names if name in sys.modules}
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(names))
    try:
        with (
            mock.patch.object(shutil, "which", return_value=None),
            # pandas' tests of dates list the locales with `locale -a`.
            mock.patch.object(subprocess, "check_output", return_value=b"C\n"),
        ):
            yield
    finally:
        for name in names:
            del modules[name]
        modules.update(loaded)


def _compare_pictures_with_linux(is_reference: bool) -> None:
    matplotlib = importlib.import_module("matplotlib")
    # The image has none of the programs that convert other formats to PNG.
    missing = mock.Mock(side_effect=matplotlib.ExecutableNotFoundError)
    vars(matplotlib)["_get_executable_info"] = missing
    decorators = importlib.import_module("matplotlib.testing.decorators")
    pictures = importlib.import_module("pictures")
    # Each case would begin by asking for an English locale, which only Linux has.
    vars(sys.modules["matplotlib.testing"])["locale"] = mock.Mock()
    # The image has no TeX either, and looking for it takes a process.
    with mock.patch("matplotlib.testing._check_for_pgf", return_value=False):
        importlib.import_module("matplotlib.testing._markers")

    def compare(self: Any, figure: Any, baseline: str, extension: str, **_: object) -> None:
        if self.remove_text:
            decorators.remove_ticks_and_titles(figure)
        drawn = io.BytesIO()
        figure.savefig(drawn, format=extension, **self.savefig_kwargs)
        case = os.environ["PYTEST_CURRENT_TEST"]
        path = PICTURES / f"{hashlib.sha256(ascii((case, baseline)).encode()).hexdigest()[:24]}.png"
        if is_reference:
            path.write_bytes(drawn.getvalue())
        elif difference := pictures.difference(drawn, path):
            raise AssertionError(difference)

    decorators._ImageComparisonBase.compare = compare
