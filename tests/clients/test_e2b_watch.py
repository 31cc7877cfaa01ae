"""E2B's folder watcher, run in the guest's image at native speed."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

WATCHER = Path(__file__).parents[2] / "server/e2b/guest/watch.py"
# Starts the watcher and passes lines on to it, except those that are commands to run.
RELAY = """
import subprocess, sys
print("begun", file=sys.stderr, flush=True)
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0)
for line in sys.stdin.buffer:
    if line.startswith(b"$"):
        subprocess.run(line[1:], shell=True, check=True)
    else:
        child.stdin.write(line)
child.stdin.close()
sys.exit(child.wait())
"""


class Watcher:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.stdin = process.stdin
        self.stdout = process.stdout
        self.stderr = process.stderr

    def events(self, command: str) -> list[str]:
        """Runs `command`, and returns the events that it caused."""
        print(f"${command}\nsync", file=self.stdin, flush=True)
        found = []
        while (event := json.loads(self.stdout.readline())) != {"synced": True}:
            found.append(f"{event['type']} {event['name']}")
        return found


@contextmanager
def start(*arguments: str, status: int = 0) -> Iterator[Watcher]:
    rung = [os.environ["RUNG_BINARY"], "exec", "--tier", "process", "--timeout", "60s"]
    watcher = ["python3", "-c", WATCHER.read_text(), *arguments]
    command = [*rung, "--", "python3", "-c", RELAY, *watcher]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        started = Watcher(process)
        # Past what rung says about its set-up.
        assert "begun\n" in started.stderr
        yield started
        started.stdin.close()
        assert process.wait() == status


def test_a_watch_reports_each_kind_of_change() -> None:
    with start("/tmp") as watch:
        assert json.loads(watch.stdout.readline()) == {"ready": True}
        events = watch.events("cd /tmp; echo >a; chmod 600 a; mv a b; rm b; mkdir d; echo >d/x")
        expected = ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]
        assert events == [*expected, "create d"]
    with start("/missing", status=1) as watch:
        assert any("cannot watch /missing: No such file" in line for line in watch.stderr)


def test_a_recursive_watch_follows_new_and_moved_folders() -> None:
    with start("/tmp", "recursive") as watch:
        assert json.loads(watch.stdout.readline()) == {"ready": True}
        events = watch.events("mkdir -p /tmp/a/b; echo >/tmp/a/b/c")
        assert events[:4] == ["create a", "create a/b", "create a/b/c", "write a/b/c"]
        assert watch.events("mv /tmp/a /tmp/z") == ["rename a", "create z"]
        assert watch.events("rm -r /tmp/z/b") == ["remove z/b/c", "remove z/b"]
