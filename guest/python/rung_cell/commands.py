"""Runs the command of a `!` line: in bash, with no input and no terminal."""

import codecs
import contextlib
import os
import selectors
import subprocess
import sys
from collections.abc import Iterator

from rung_cell.runner import State, flush

# How often it looks whether a command has ended whose children still hold its pipes, in seconds.
GLANCE = 0.1

Process = subprocess.Popen[bytes]


def run(command: str) -> int:
    """Returns the exit status. What the command writes goes where `print` would send it."""
    flush((sys.stdout, sys.stderr))
    is_redirected = sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__
    is_counted = b"notebook" in State.request.fields
    # A command in the background outlives any pipe of this cell's.
    is_piped = (is_redirected or is_counted) and not command.rstrip().endswith("&")
    pipe = subprocess.PIPE if is_piped else None
    with _killed_on_error(_start(command, pipe, pipe)) as process:
        if is_piped:
            _pass_on(process)
        return process.wait()


def capture(command: str) -> tuple[int, str]:
    """Returns the exit status, and both streams as one text."""
    with _killed_on_error(_start(command, subprocess.PIPE, subprocess.STDOUT)) as process:
        output = process.communicate()[0]
    return process.returncode, output.decode(errors="replace")


def _start(command: str, stdout: int | None, stderr: int | None) -> Process:
    def start(shell: str) -> Process:
        arguments = [shell, "-c", command]
        return subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)

    try:
        return start("bash")
    except FileNotFoundError:
        # A base image may have no bash.
        return start("/bin/sh")


@contextlib.contextmanager
def _killed_on_error(process: Process) -> Iterator[Process]:
    """Kills the command if the block raises, as at an interrupt."""
    with process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def _pass_on(process: Process) -> None:
    with selectors.DefaultSelector() as selector:
        for pipe, stream in (process.stdout, sys.stdout), (process.stderr, sys.stderr):
            assert pipe is not None
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            selector.register(pipe, selectors.EVENT_READ, (stream, decoder))
        while selector.get_map():
            has_ended = process.poll() is not None
            ready = selector.select(0 if has_ended else GLANCE)
            if has_ended and not ready:
                return
            for key, _ in ready:
                stream, decoder = key.data
                data = os.read(key.fd, 1 << 16)
                stream.write(decoder.decode(data, final=not data))
                stream.flush()
                if not data:
                    selector.unregister(key.fileobj)
