"""What goes to the server, and what comes back."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, TypedDict, TypeVar

from rung._errors import JobFailed, Truncated

T = TypeVar("T")

Event = dict[str, Any]
"""One line of a stream, as the HTTP API gives it. Its `type` says which."""

Tools = Sequence[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
"""Functions for the sandbox to call, by their own names or by a dict's."""


class Secret(TypedDict):
    """A value that the proxy sends to one host, and that the code never sees."""

    name: str
    host: str
    value: str


class Policy(TypedDict, total=False):
    """What a job may do. A time is seconds or text like "2m"; a size is bytes or like "512M"."""

    tier: Literal["auto", "wasm", "vm"]
    timeout: float | str
    cpu_time: float | str
    lifetime: float | str
    idle_timeout: float | str
    memory: int | str
    disk: int | str
    max_output: int | str
    pids: int
    cpus: int
    env: dict[str, str]
    pip: list[str]
    npm: list[str]
    apt: list[str]
    template: str
    packages: Literal["allow", "declared", "deny"]
    allow_net: list[str]
    secrets: list[Secret]
    approve: Literal["strict", "ask"]


def build(kind: type[T], data: Mapping[str, Any], **parsed: object) -> T:
    """Makes a dataclass from JSON, without the fields that a newer server adds."""
    known: Any = kind
    return kind(**{item.name: data.get(item.name) for item in fields(known)} | parsed)


@dataclass(frozen=True)
class JobError:
    """An uncaught exception, or rung's words on how the job ended, which have no traceback."""

    name: str
    message: str
    traceback: str | None


@dataclass(frozen=True)
class Change:
    """A file that the job changed. If it was collected it has `content`, or for a link `link`."""

    path: str
    change: Literal["created", "modified", "deleted"]
    size: int | None
    content: bytes | None = field(repr=False)
    link: str | None = None


@dataclass(frozen=True)
class Usage:
    """What a job used."""

    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Result:
    """How a job or a cell ended. `raw` has every field that the server sent."""

    status: Literal[
        "ok", "error", "timeout", "out_of_memory", "quota", "denied", "unsupported", "failed"
    ]
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    value: str | None
    """The `repr` of a last Python expression."""
    error: JobError | None
    hint: str | None
    outputs: list[dict[str, Any]] = field(repr=False)
    """What was displayed, each by media type."""
    files: list[Change]
    denied_hosts: list[str]
    warnings: list[str]
    tier: str | None
    backend: str | None
    weakened: list[str]
    escalation: dict[str, str] | None
    moved: dict[str, Any] | None
    restarted: bool
    usage: Usage
    raw: dict[str, Any] = field(repr=False)
    id: str | None = None
    """What to search the server's log for."""

    @property
    def ok(self) -> bool:
        """Whether the code exited with 0."""
        return self.status == "ok"

    @property
    def images(self) -> list[bytes]:
        """Each chart or picture that was displayed, as PNG or JPEG."""
        found = (forms.get("image/png") or forms.get("image/jpeg") for forms in self.outputs)
        return [base64.b64decode(image) for image in found if image]

    def check(self) -> Result:
        """Returns itself, or raises `JobFailed`."""
        if self.ok:
            return self
        cause = f"the job exited with {self.exit_code}"
        if self.error:
            cause = f"{self.error.name}: {self.error.message}"
        failure = JobFailed(cause, self.hint, self.status)
        failure.request_id = self.id
        failure.result = self
        raise failure


def parse_result(data: dict[str, Any]) -> Result:
    def change(entry: dict[str, Any]) -> Change:
        content = entry.get("content_base64")
        return build(Change, entry, content=None if content is None else base64.b64decode(content))

    return build(
        Result,
        data,
        error=data["error"] and build(JobError, data["error"]),
        files=[change(entry) for entry in data["files"]],
        usage=build(Usage, data["usage"]),
        raw=data,
    )


def check_collected(result: Result) -> Result:
    """Raises `Truncated` if a file that the job wrote has not come back."""
    written = (file for file in result.files if file.change != "deleted")
    lost = [file.path for file in written if file.content is None and file.link is None]
    if not lost:
        return result
    more = f" and {len(lost) - 5} more" if len(lost) > 5 else ""
    failure = Truncated(
        f"there was no room to collect {', '.join(map(repr, lost[:5]))}{more}",
        "raise max_output, or run the code in a session and read its files",
    )
    failure.request_id = result.id
    failure.result = result
    raise failure


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. `exit_code` is 128 plus the number of a signal that killed it."""

    pid: int
    exit_code: int | None
    timed_out: bool
    stdout: str
    stderr: str
    truncated: bool
    tier: str | None = None
    escalation: dict[str, str] | None = None

    @property
    def ok(self) -> bool:
        """Whether it exited with 0."""
        return self.exit_code == 0

    def check(self) -> CommandResult:
        """Returns itself, or raises `JobFailed`."""
        if self.ok:
            return self
        how = "ran out of time" if self.timed_out else f"exited with {self.exit_code}"
        failure = JobFailed(f"the command {how}: {self.stderr[-1000:].strip()}".rstrip(": "))
        failure.result = self
        raise failure


@dataclass(frozen=True)
class CommandInfo:
    """A command that is running, or one of the last to end."""

    pid: int
    command: list[str]
    running: bool
    exit_code: int | None


@dataclass(frozen=True)
class FileInfo:
    """An entry of a folder. A link is described by what it leads to."""

    name: str
    kind: Literal["file", "folder", "other"]
    size: int
    mode: int
    modified: datetime
    link: str | None


@dataclass(frozen=True)
class ContextInfo:
    """One of a session's interpreters, and the tier that it is in."""

    id: str
    language: str
    tier: str


@dataclass(frozen=True)
class SessionInfo:
    """A session, as the server last described it."""

    id: str
    state: Literal["live", "paused"]
    tier: str
    created: datetime
    deadline: datetime | None
    metadata: dict[str, str]
    tools: list[str]
    wakes_on_use: bool = False
    """Whether the server paused it by itself, so that its next request resumes it."""
    warnings: list[str] = field(default_factory=list)
    contexts: list[ContextInfo] | None = None
    """The session's interpreters. They are not listed while it is paused, though they are kept."""


@dataclass(frozen=True)
class Approval:
    """Something that a job wants and was not granted. `subject` is the host or the package."""

    id: str
    session: str | None
    kind: Literal["connect", "install"]
    subject: str
    question: str


@dataclass(frozen=True)
class ToolCall:
    """A job's call of a host tool."""

    id: str
    session: str | None
    name: str
    args: list[Any]
    kwargs: dict[str, Any]


def parse_time(text: str) -> datetime:
    # Python 3.10 does not read a Z.
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def parse_file(data: dict[str, Any]) -> FileInfo:
    return build(FileInfo, data, modified=parse_time(data["modified"]))


def parse_session(data: dict[str, Any]) -> SessionInfo:
    deadline = data["deadline"] and parse_time(data["deadline"])
    data = {"wakes_on_use": False, "warnings": [], **data}
    created = parse_time(data["created"])
    listed = data.get("contexts")
    contexts = listed and [build(ContextInfo, context) for context in listed]
    return build(SessionInfo, data, created=created, deadline=deadline, contexts=contexts)
