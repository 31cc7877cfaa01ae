"""`check.py RELEASED CURRENT [TEST...]`: what the released rung stores, this one opens whole.

Both programs share one data folder. The released one has the cache `RUNG_RELEASED_HOME`, which the
current one never sees.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
import urllib.request
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CELLS = Path(__file__).resolve().parent / "cells"
CLIMB = "import subprocess; subprocess.run(['perl', '-e', '1'])\n"
KEPT_FILES = (
    "open('kept.bin', 'rb').read() == bytes(range(256)) * 1000, open('/tmp/kept.txt').read()"
)


class Rung:
    def __init__(self, program, folder, **env):
        self.program, self.folder = program, folder
        self.env = {**os.environ, "RUNG_DATA": str(folder / "data"), **env}

    def start(self, *words, **streams):
        command = [self.program, *words]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, text=True, **streams
        )

    def __call__(self, *words):
        with self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(timeout=1800)
            finally:
                process.kill()
        assert process.returncode == 0, (words, stdout, stderr)
        return stdout

    def run(self, code, *options):
        return json.loads(self("run", "--json", *options, "-c", code))

    def cell(self, code, *options):
        return self.run(code, "--session=s", *options)

    @contextmanager
    def serve(self, key):
        """Yields a function that makes requests with `key`."""
        with self.start("serve", "--listen=127.0.0.1:0", stderr=subprocess.PIPE) as server:
            url = next(line.split()[-1] for line in server.stderr if "listening on" in line)
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def call(path, body=None, headers=None):
                data = None if body is None else json.dumps(body).encode()
                headers = {"X-API-Key": key, **(headers or {})}
                request = urllib.request.Request(url + path, data, headers)
                if isinstance(body, str):
                    request.data, request.method = body.encode(), "PUT"
                with opener.open(request, timeout=900) as response:
                    text = response.read().decode()
                    is_json = "/json" in response.headers.get("Content-Type", "")
                    return json.loads(text) if is_json else text

            try:
                yield call
            finally:
                server.terminate()


class E2bSandbox:
    """A sandbox's code interpreter, through the `call` of one server."""

    def __init__(self, call: Callable[..., Any], made: dict[str, str]) -> None:
        self.call = call
        self.headers = {
            "E2b-Sandbox-Id": made["sandboxID"],
            "E2b-Sandbox-Port": "49999",
            "X-Access-Token": made["envdAccessToken"],
        }

    def post(self, path: str, **body: str) -> Any:
        return self.call(path, body, self.headers)

    def run(self, code: str, **context: str) -> str:
        """Returns what a cell that must succeed printed, and its value."""
        answer = self.post("/execute", code=code, **context)
        lines = [json.loads(line) for line in answer.splitlines()]
        assert not {"error", "stderr"} & {line["type"] for line in lines}, lines
        return "".join(line.get("text", "") for line in lines)


class Upgrade(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.old = Rung(RELEASED, self.folder, RUNG_HOME=os.environ["RUNG_RELEASED_HOME"])
        self.new = Rung(CURRENT, self.folder)

    def check(self, result, **expected):
        self.assertEqual({name: result[name] for name in expected}, expected, result)

    def test_a_wasm_session_finds_its_keys_before_and_after_a_transfer(self):
        self.old.cell((CELLS / "hashes.py").read_text())
        self.check(self.old.cell("import sys; sys.hash_info.width"), value="32", tier="wasm")
        look, whole = f"finds_its_keys(), {KEPT_FILES}", "(True, True, 'temporary')"
        self.check(self.new.cell(look), value=whole, tier="wasm", restarted=False)
        climbed = self.new.cell(CLIMB + look)
        self.check(climbed, value=whole, tier="vm")
        self.assertTrue(climbed["moved"]["whole"], climbed)

    def test_a_wasm_session_finds_its_keys_after_a_replay(self):
        self.old.cell((CELLS / "hashes.py").read_text())
        self.old.cell(
            "import sqlite3; db = sqlite3.connect('kept.db', isolation_level=None)\n"
            "db.execute('create table t as select random() as n')\n"
            "stored = db.execute('select n from t').fetchall()\n"
            "steps = (n for n in range(9)); next(steps)"
        )
        look = "finds_its_keys(), next(steps), db.execute('select n from t').fetchall() == stored"
        climbed = self.new.cell(f"{CLIMB}{look}, {KEPT_FILES}")
        self.check(climbed, value="(True, 1, True, True, 'temporary')", tier="vm")

    def test_a_key_that_kept_its_32_bit_hash_is_found_after_a_climb(self):
        self.old.cell((CELLS / "cached_hash.py").read_text())
        self.check(self.new.cell(CLIMB + "table[Cached('a', 1)]"), value="'found'", tier="vm")

    def test_a_wasm_session_keeps_its_displays_and_its_functions_with_magics(self):
        self.old.cell(
            "from IPython.display import HTML\nh = HTML('<b>')\n"
            "def f():\n    r = !echo hi\n    return r"
        )
        climbed = self.new.cell(CLIMB + "h._repr_html_(), f()")
        self.check(climbed, value="('<b>', ['hi'])", tier="vm")
        self.assertTrue(climbed["moved"]["whole"], climbed)

    def test_a_template_without_ipython_runs_notebook_syntax(self):
        self.old("template", "build", "light", "--preload=wave")
        start = "from IPython.display import HTML\nh = HTML('<b>')"
        self.check(self.old.cell(start, "--template=light"), tier="wasm")
        climbed = self.new.cell("r = !echo hi\nh._repr_html_(), r")
        self.check(climbed, value="('<b>', ['hi'])", tier="vm")
        self.assertTrue(climbed["moved"]["whole"], climbed)
        self.assertRegex(self.new.cell("%pip --version")["stdout"], "^pip ")

        options = "--session=new", "--template=light"
        self.check(self.new.run("x = 7", *options), tier="wasm")
        self.check(self.new.run(f"{start}\n%env A=b\nh.data, x", *options), value="('<b>', 7)")

    def test_a_wasm_session_keeps_its_grants_and_checkpoints(self):
        (self.folder / "project").mkdir()
        (self.folder / "project/given").write_text("given")
        options = "--dir=project", "--packages=allow"
        self.old.cell("open('a', 'w').write('before')", *options)
        self.old.cell("%checkpoint one")
        self.old.cell("open('a', 'w').write('after')")
        look = "open('a').read(), open('given').read()"
        self.check(self.new.cell(look, *options), value="('after', 'given')")
        self.new.cell("%rollback one")
        self.check(self.new.cell(look), value="('before', 'given')")

    def test_a_javascript_session_goes_on_and_climbs(self):
        start = "class Tally { n = 0; add() { return ++this.n } }; const tally = new Tally()\n"
        self.old.cell(start + "tally.add(); fs.writeFileSync('kept', 'text')", "--lang=js")
        self.check(self.new.cell("tally.add()", "--lang=js"), value="2", tier="wasm")
        look = "child_process.execSync('cat kept') + tally.add()"
        self.check(self.new.cell(look, "--lang=js"), value="'text3'", tier="vm")

    def test_a_vm_session_keeps_its_processes_and_disks(self):
        start = "import subprocess as s; cat = s.Popen('cat', stdin=-1, stdout=-1, bufsize=0)\n"
        self.check(self.old.cell(start + (CELLS / "hashes.py").read_text()), tier="vm")
        look = f"cat.stdin.write(b'hi'), cat.stdout.read(2), finds_its_keys(), {KEPT_FILES}"
        for _ in range(2):
            self.check(self.new.cell(look), value="(2, b'hi', True, True, 'temporary')", tier="vm")

    def test_templates_start(self):
        self.old("template", "build", "set-up", "--run", "echo made >/etc/mark", "--preload=csv")
        self.old("template", "build", "light", "--preload=wave")
        look = "import sys; open('/etc/mark').read(), 'csv' in sys.modules"
        self.check(self.new.run(look, "--template=set-up"), value=r"('made\n', True)", tier="vm")
        look = "import sys; 'wave' in sys.modules"
        self.check(self.new.run(look, "--template=light"), value="True", tier="wasm")
        # The data pack gives the answers of this release's image only.
        self.new.env["RUNG_DATA_PACK"] = "1"
        self.check(self.new.run("import numpy", "--template=light"), status="ok", tier="vm")

    def test_a_template_and_a_paused_vm_keep_the_image_that_they_were_made_on(self):
        self.old("template", "build", "hashing", "--pip=xxhash")
        look = "import PIL, xxhash; PIL.__file__, xxhash.xxh32_intdigest(b'')"
        found = "('/usr/lib/python3/dist-packages/PIL/__init__.py', 46947589)"
        self.check(self.new.run(look, "--template=hashing"), value=found, tier="vm")
        added = self.new.run(f"import humanize\n{look}", "--template=hashing", "--pip=humanize")
        self.check(added, value=found, tier="vm")
        self.old.cell(CLIMB, "--pip=xxhash")
        self.check(self.new.cell(look), value=found, tier="vm", restarted=False)

    def test_a_key_keeps_its_policy_and_its_paused_sessions(self):
        (self.folder / "team.toml").write_text('[env]\nTEAM = "blue"\n')
        key = self.old("key", "new", "team", "--policy=team.toml").strip()
        sessions = []
        with self.old.serve(key) as call:
            for start in "x = 7", CLIMB + "x = 7":
                made = call("/v1/sessions", {"metadata": {"for": "upgrade"}})
                sessions.append(f"/v1/sessions/{made['id']}")
                call(f"{sessions[-1]}/run", {"code": start})
                call(f"{sessions[-1]}/files?path=old.txt", "old")
                call(f"{sessions[-1]}/pause", {})
        with self.new.serve(key) as call:
            self.check(call("/v1/run", {"code": "import os; os.environ['TEAM']"}), value="'blue'")
            for session in sessions:
                self.check(call(session), metadata={"for": "upgrade"})
        with self.new.serve(self.new("key", "rotate", "team").strip()) as call:
            for session, tier in zip(sessions, ["wasm", "vm"], strict=True):
                call(f"{session}/resume", {})
                self.assertEqual(call(f"{session}/files?path=old.txt"), "old")
                call(f"{session}/files?path=old.txt", "new")
                result = call(f"{session}/run", {"code": "x, open('old.txt').read()"})
                self.check(result, value="(7, 'new')", tier=tier)

    def test_a_vm_with_the_released_agent_takes_and_gives_whole_files(self):
        key = self.old("key", "new", "team").strip()
        with self.old.serve(key) as call:
            session = f"/v1/sessions/{call('/v1/sessions', {})['id']}"
            call(f"{session}/commands", {"command": "echo >file; chmod 750 file; ln -s file link"})
            call(f"{session}/pause", {})
        text = "".join(f"{number}\n" for number in range(400_000))
        with self.new.serve(key) as call:
            call(f"{session}/resume", {})
            for path in "folder/new", "link":
                call(f"{session}/files?path={path}", text)
                self.assertTrue(call(f"{session}/files?path={path}") == text)
            listed = call(f"{session}/commands", {"command": "stat -c %a,%s file; ls -A"})
            self.check(listed, stdout=f"750,{len(text)}\nfile\nfolder\nlink\n")

    def test_an_e2b_sandbox_keeps_every_context_and_takes_new_ones(self) -> None:
        key = self.old("key", "new", "team").strip()
        with self.old.serve(key) as call:
            made = call("/sandboxes", {"timeout": 3000})
            sandbox = E2bSandbox(call, made)
            second = sandbox.post("/contexts", cwd="/tmp")["id"]
            # Where each context is, how it sets a variable, and how it prints that.
            contexts = [
                ({"language": "python"}, "x = {}", "print(x)"),
                ({"context_id": second}, "x = {}", "print(x)"),
                ({"language": "js"}, "let x = {}", "console.log(x)"),
                ({"language": "ts"}, "let x: number = {}", "console.log(x as number)"),
                ({"language": "bash"}, "x={}", "echo $x"),
            ]
            for number, (context, assign, _) in enumerate(contexts):
                sandbox.run(assign.format(number), **context)
            call(f"/sandboxes/{made['sandboxID']}/pause", {})

        def check_variables(first: int) -> None:
            # A second server opens what this release has stored.
            for _ in range(2):
                with self.new.serve(key) as call:
                    call(f"/sandboxes/{made['sandboxID']}/connect", {"timeout": 3000})
                    for number, (context, _, show) in enumerate(contexts, first):
                        self.assertEqual(E2bSandbox(call, made).run(show, **context), f"{number}\n")
                    call(f"/sandboxes/{made['sandboxID']}/pause", {})

        check_variables(0)
        with self.new.serve(key) as call:
            call(f"/sandboxes/{made['sandboxID']}/connect", {"timeout": 3000})
            sandbox = E2bSandbox(call, made)
            for name in "python", second, "javascript", "typescript", "bash":
                sandbox.post(f"/contexts/{name}/restart")
            self.assertEqual(sandbox.run("echo ${x-unset}", language="bash"), "unset\n")
            self.assertEqual(sandbox.run("import os; os.getcwd()", context_id=second), "/tmp")
            # A new Python beside the released VM runs there, on that VM's own packages.
            found = sandbox.run("import numpy; print(numpy.__file__)", context_id=second)
            self.assertEqual(found, "/usr/lib/python3/dist-packages/numpy/__init__.py\n")
            for number, (context, assign, _) in enumerate(contexts, 10):
                sandbox.run(assign.format(number), **context)
            call(f"/sandboxes/{made['sandboxID']}/pause", {})
        check_variables(10)

    def test_an_undo_record_is_undone(self):
        project = self.folder / "project"
        (project / "folder").mkdir(parents=True)
        (project / "folder/deleted").write_text("deleted")
        (project / "edited").write_text("edited")
        (project / "edited").chmod(0o750)

        def tree():
            files = [path for path in project.rglob("*") if path.is_file()]
            return {it: (it.read_bytes(), it.stat().st_mode, it.stat().st_mtime_ns) for it in files}

        before = tree()
        job = "import shutil; shutil.rmtree('folder')\n"
        job += "for name in 'edited', 'made': open(name, 'w').write('new')"
        self.old.run(job, "--mount=project:/workspace:rw")
        self.assertNotEqual(tree(), before)
        self.new("undo")
        self.assertEqual(tree(), before)

    def test_a_policy_file_its_audit_log_and_the_authority_serve_on(self):
        policy = 'version = 1\naudit = "audit.jsonl"\nsecret = ["TOKEN@localhost:1"]\n'
        (self.folder / "policy.toml").write_text(policy)
        look = "import os; open(os.environ['SSL_CERT_FILE']).read()[-1000:]"
        trusted = []
        for rung in self.old, self.new:
            rung.env["TOKEN"] = "a secret value"
            trusted.append(rung.run(look, "--policy=policy.toml", "--tier=vm")["value"])
        self.assertEqual(trusted[0], trusted[1])
        old, new = map(json.loads, (self.folder / "audit.jsonl").read_text().splitlines())
        self.assertLessEqual(old.keys(), new.keys())
        self.assertEqual(old["version"], new["version"])

    def test_a_cache_archive_is_imported(self):
        entries = json.loads(self.old("cache", "--json"))["entries"]
        name = min(entries, key=lambda entry: entry["bytes"])["name"]
        self.old("cache", "export", "cache.tar.gz", name)
        self.new.env["RUNG_HOME"] = str(self.folder / "cache")
        imported = json.loads(self.new("cache", "import", "cache.tar.gz", "--json"))
        self.assertEqual(imported, {"imported": [name]})


if __name__ == "__main__":
    RELEASED, CURRENT = (os.path.abspath(program) for program in sys.argv[1:3])
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]], verbosity=2)
