"""Runs an interpreter as an agent with contexts would, for an agent that has only commands.

The arguments are the interpreter's command line. Each line of input is a tag and a request. Each
line of output is that tag, a kind (stdout, stderr, report or status) and data. Both are in hex.
SIGINT interrupts the cell, and SIGTERM kills the interpreter and its process group.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import sys

# How often a cell that nobody waits for is interrupted, in seconds, once another is waiting.
INTERRUPT_INTERVAL = 0.5


class Interpreter:
    def __init__(self, words: list[str]) -> None:
        self.requests, theirs = socket.socketpair()
        self.pipes: dict[int, str] = {}
        ends = {3: theirs.detach()}
        for number, kind in (1, "stdout"), (2, "stderr"), (4, "report"):
            reader, ends[number] = os.pipe()
            self.pipes[reader] = kind
        # Out of the way of the numbers that they are about to get.
        copies = {number: fcntl.fcntl(ends[number], fcntl.F_DUPFD_CLOEXEC, 20) for number in ends}
        self.pid = os.posix_spawnp(
            words[0],
            words,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                *((os.POSIX_SPAWN_DUP2, copy, number) for number, copy in copies.items()),
            ],
            setsid=True,
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
        )
        for end in [*ends.values(), *copies.values()]:
            os.close(end)

    def kill(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def forward(self, tag: str, reader: int) -> None:
        if data := os.read(reader, 1 << 16):
            say(tag, self.pipes[reader], data)
        else:
            del self.pipes[reader]

    def serve(self, tag: str, request: bytes) -> bool:
        """Returns whether the interpreter is ready for another request."""
        status = b""
        with contextlib.suppress(ConnectionError):
            self.requests.sendall(len(request).to_bytes(4, "little") + request)
            while True:
                watched = [self.requests.fileno(), *self.pipes]
                ready = select.select(watched, [], [], INTERRUPT_INTERVAL)[0]
                if self.requests.fileno() in ready:
                    status = self.requests.recv(1)
                    break
                for reader in ready:
                    self.forward(tag, reader)
                if not ready and select.select([sys.stdin], [], [], 0)[0]:
                    self.kill(signal.SIGINT)
        # One read takes all that a pipe holds.
        for reader in select.select(list(self.pipes), [], [], 0)[0]:
            self.forward(tag, reader)
        if status:
            say(tag, "status", status)
        return bool(status)

    def wait(self) -> int:
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.kill(signal.SIGKILL)
        return code if code >= 0 else 128 - code


def say(tag: str, kind: str, data: bytes) -> None:
    print(tag, kind, data.hex(), flush=True)


def main() -> int:
    interpreter = Interpreter(sys.argv[1:])

    def stop(number: int, frame: object) -> None:
        interpreter.kill(signal.SIGKILL)
        os._exit(128 + number)

    signal.signal(signal.SIGINT, lambda number, frame: interpreter.kill(number))
    signal.signal(signal.SIGTERM, stop)
    for line in sys.stdin:
        tag, _, request = line.partition(" ")
        if not interpreter.serve(tag, bytes.fromhex(request)):
            return interpreter.wait()
    interpreter.kill(signal.SIGKILL)
    return 0


sys.exit(main())
