"""Programs that run beside a session's interpreters."""

from dataclasses import replace
from signal import SIGTERM

from rung._host import Host, OnEvent, OnText
from rung._types import CommandResult, Event, build

_MOST_KEPT = 16 << 20
_SIGKILL = 9


class Transcript:
    """Passes on all of a command's output, and keeps its start."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._kept: dict[str, list[str]] = {"stdout": [], "stderr": []}
        self._room = dict.fromkeys(self._kept, _MOST_KEPT)
        self._is_cut = False
        self._pid = 0

    async def follow(self, method: str, path: str, body: dict[str, object] | None) -> CommandResult:
        end = await self._host.api.stream(method, path, body, self._on, "exited")
        stdout, stderr = ("".join(texts) for texts in self._kept.values())
        is_cut = self._is_cut or end.get("truncated", False)
        return build(
            CommandResult, end, pid=self._pid, stdout=stdout, stderr=stderr, truncated=is_cut
        )

    async def _on(self, event: Event) -> None:
        kind = event["type"]
        if kind == "started":
            self._pid = event["pid"]
            self._is_cut = event["position"] > 0
        elif kind in self._kept:
            text = event["text"][: self._room[kind]]
            self._room[kind] -= len(text)
            self._is_cut |= len(text) < len(event["text"])
            if text:
                self._kept[kind].append(text)
        await self._host.on(event)


class AsyncCommand:
    """A command in the background. It runs on whether or not anybody waits for it."""

    def __init__(self, host: Host, base: str, pid: int) -> None:
        self.pid = pid
        self._host = host
        self._base = f"{base}/commands/{pid:d}"

    async def wait(
        self,
        *,
        on_stdout: OnText | None = None,
        on_stderr: OnText | None = None,
        on_event: OnEvent | None = None,
        position: int = 0,
    ) -> CommandResult:
        """Follows the command's output to its end, from the start or from an event's `position`."""
        host = replace(self._host, on_stdout=on_stdout, on_stderr=on_stderr, on_event=on_event)
        return await Transcript(host).follow("GET", f"{self._base}/output?from={position:d}", None)

    async def write(self, text: str, *, close: bool = False) -> None:
        """Writes to the command's input, if it was started with `open_stdin` or on a terminal."""
        await self._host.api.call("POST", f"{self._base}/input", {"text": text, "close": close})

    async def signal(self, number: int = SIGTERM) -> None:
        """Sends a signal, by Linux's number, to its process group."""
        await self._host.api.call("POST", f"{self._base}/signal", {"signal": int(number)})

    async def kill(self) -> None:
        """Kills the command's process group."""
        await self.signal(_SIGKILL)

    async def resize(self, rows: int, columns: int) -> None:
        """Resizes the command's terminal."""
        size = {"rows": rows, "columns": columns}
        await self._host.api.call("POST", f"{self._base}/resize", size)
