"""What a cell leaves of its children. No process or pipe outlasts a cell in wasm, so a cell that
has any at its end climbs. These are the cases in which it need not."""

import contextlib
import gc
import os
import select
import subprocess
import tempfile
from typing import Any

from rung_wasm import kernel

# How long a child may take to end after its cell, in seconds.
LINGER = 0.1
PIPE_SIZE = 1 << 16

# Each `Popen` that was dropped before its child had ended, as after `os.popen(...).read()`.
dropped: list[subprocess.Popen[bytes]] = vars(subprocess)["_active"]


def reap_dropped() -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        while dropped:
            dropped[-1].wait(LINGER)
            dropped.pop()


def settle_interrupted() -> None:
    """Waits for the children that an interrupt has ended too, and keeps their unread output.

    A cell that is out of time cannot be run again in Linux.
    """
    if kernel.call_if_attached(kernel.GETPID) is None:
        return
    children: list[Any] = [it for it in gc.get_objects() if issubclass(type(it), subprocess.Popen)]
    with contextlib.suppress(subprocess.TimeoutExpired, OSError):
        for child in filter(lambda it: it._child_created, children):
            child.wait(LINGER)
            for stream in child.stdout, child.stderr:
                if stream and not stream.closed and not os.path.isfile(stream.fileno()):
                    _move_to_file(stream.fileno())


def _move_to_file(pipe: int) -> None:
    """Has the descriptor of a `pipe` that no writer holds stand for a file with the same bytes."""
    watcher = select.poll()
    watcher.register(pipe, 0)
    if watcher.poll(LINGER * 1000):
        with tempfile.TemporaryFile() as file:
            while data := os.read(pipe, PIPE_SIZE):
                file.write(data)
            file.seek(0)
            os.dup2(file.fileno(), pipe, inheritable=False)
