"""`scenarios.py RUNG [TEST...]`: how jobs, sessions and servers come by the data pack."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from pathlib import Path
from typing import Any

LATE_IMPORT = "pkgutil.resolve_name('pandas').Series([1, 2]).sum()"
# The job's output is streamed, so it fails if a rerun prints anything else.
EFFECTS = """
import os, pkgutil, random, sys, time
print(input(), time.time(), time.monotonic(), os.urandom(4).hex(), random.random(), flush=True)
before = time.monotonic()
time.sleep(0.01)
print(pkgutil.resolve_name('pandas').Series([1, 2]).sum(), time.monotonic() > before, flush=True)
print(time.time(), random.random(), flush=True)
"""


class Scenarios(unittest.TestCase):
    program: str

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "RUNG_DATA": str(self.folder / "data")}

    def rung(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [self.program, *words]
        done = subprocess.run(
            command, env=self.environment, input=stdin, capture_output=True, text=True, timeout=600
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done

    def assert_in_wasm(self, options: list[str], code: str, value: str) -> None:
        result = json.loads(self.rung("run", "--json", *options, "-c", code).stdout)
        seen = result["tier"], result["escalation"], result["hint"], result["value"]
        self.assertEqual(seen, ("wasm", None, None, value))

    def test_a_late_import_stays_in_wasm_and_repeats_no_effect(self) -> None:
        for option in "--native=process", "--tier=wasm":
            done = self.rung("run", "-v", option, "-c", EFFECTS, stdin="read\n")
            first, second, _ = done.stdout.splitlines()
            self.assertEqual((first.split()[0], second), ("read", "3 True"))
            self.assertRegex(done.stderr, r"^rung: tier wasm .*: it did not climb\n$")

    def test_a_climb_after_a_late_import_repeats_no_effect(self) -> None:
        code = f"{EFFECTS}print(getattr(os, 'system')('perl -e 1'))"
        done = self.rung("run", "-v", "--native=process", "-c", code, stdin="read\n")
        self.assertEqual(len(done.stdout.splitlines()), 4, done.stdout)
        self.assertRegex(done.stderr, r"(?m)^rung: tier process .*perl needs Linux$")

    def test_a_command_starts_over_with_the_pack_and_repeats_no_effect(self) -> None:
        plot = "import pandas; pandas.Series([1, 2]).plot(); from matplotlib import pyplot as it"
        fonts = "from matplotlib.font_manager import fontManager as fonts"
        code = f"{plot}; it.show(); {fonts}; print(it.get_fignums(), len(fonts.ttflist))"
        script = f"echo once >> log; python3 -c '{code}'; cat log"
        options = ["--json", "--lang=bash", "-c", script]
        ours, linux = (
            json.loads(self.rung("run", option, *options).stdout)
            for option in ("--native=process", "--tier=process")
        )
        self.assertEqual((ours["tier"], ours["stderr"]), ("wasm", linux["stderr"]))
        self.assertEqual(ours["stdout"], linux["stdout"])

    def test_a_job_with_a_bundle_has_the_pack(self) -> None:
        options = ["--native=process", "--pip=cowsay==6.1"]
        self.assert_in_wasm(options, f"import cowsay, pandas, pkgutil\nint({LATE_IMPORT})", "3")
        self.assert_in_wasm(options, f"import cowsay, pkgutil\nint({LATE_IMPORT})", "3")

    def test_a_bundle_replaces_what_pandas_imports(self) -> None:
        code = "import pandas, pytz; pytz.__version__"
        self.assert_in_wasm(["--native=process", "--pip=pytz==2024.1"], code, "'2024.1'")

    def test_a_paused_session_stores_only_what_it_wrote(self) -> None:
        self.assert_in_wasm(["--session=a"], "numbers = [1, 2]; len(numbers)", "2")
        stored = (self.folder / "data/sessions/a").rglob("*")
        self.assertLess(sum(path.stat().st_size for path in stored), 4 << 20)
        code = "import pandas; series = pandas.Series(numbers); len(series)"
        self.assert_in_wasm(["--session=a"], code, "2")
        self.rung("session", "fork", "a", "b")
        self.environment["RUNG_DATA_PACK"] = "0"
        self.assert_in_wasm(["--session=b"], "int(series.sum())", "3")

    def test_a_running_server_picks_up_the_pack(self) -> None:
        cache = json.loads(self.rung("cache", "--json").stdout)
        entries = self.folder / "cache/entries"
        entries.parent.mkdir(mode=0o700)
        entries.mkdir(mode=0o700)

        def add_entries(of_pack: bool) -> None:
            for entry in cache["entries"]:
                if ("data pack" in entry["about"]) == of_pack:
                    original = Path(cache["folder"], "entries", entry["name"])
                    (entries / entry["name"]).symlink_to(original)

        add_entries(of_pack=False)
        self.environment["RUNG_HOME"] = str(entries.parent)
        address, key = self.serve()

        def run() -> Any:
            body = {"code": f"import pkgutil\nint({LATE_IMPORT})", "policy": {"tier": "wasm"}}
            headers = {"X-API-Key": key, "Content-Type": "application/json"}
            request = urllib.request.Request(
                f"{address}/v1/run", json.dumps(body).encode(), headers
            )
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(request, timeout=300) as answer:
                return json.load(answer)

        self.assertIn("lacks the data pack", run()["hint"])
        add_entries(of_pack=True)
        self.assertEqual(run()["value"], "3")

    def serve(self) -> tuple[str, str]:
        """Starts a server on loopback, and returns its address and key."""
        command = [self.program, "serve", "--private"]
        pipe = subprocess.PIPE
        # It ends when its input is closed.
        server = subprocess.Popen(command, env=self.environment, stdin=pipe, stdout=pipe)
        self.enterContext(server)
        assert server.stdout
        greeting = json.loads(server.stdout.readline())
        return greeting["url"], greeting["key"]


if __name__ == "__main__":
    Scenarios.program = sys.argv.pop(1)
    unittest.main()
