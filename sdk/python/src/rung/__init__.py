"""Runs code that nobody has read, in rung's sandboxes.

    import rung
    result = rung.run("1 + 1")
    print(result.value)

With no URL, and none in `RUNG_URL`, it starts a server of its own that ends with this process.
"""

from rung._client import AsyncClient
from rung._commands import AsyncCommand
from rung._errors import (
    Busy,
    Conflict,
    Forbidden,
    InvalidRequest,
    JobFailed,
    NotFound,
    Paused,
    RungError,
    ServerError,
    TooLarge,
    Truncated,
    Unauthorized,
    Unreachable,
    Unsupported,
)
from rung._files import AsyncFiles
from rung._session import AsyncSession
from rung._shortcuts import run, run_async, session
from rung._sync import Client, Command, Files, Session
from rung._types import (
    Approval,
    Change,
    CommandInfo,
    CommandResult,
    ContextInfo,
    Event,
    FileInfo,
    JobError,
    Policy,
    Result,
    Secret,
    SessionInfo,
    ToolCall,
    Tools,
    Usage,
)

__all__ = [
    "Approval",
    "AsyncClient",
    "AsyncCommand",
    "AsyncFiles",
    "AsyncSession",
    "Busy",
    "Change",
    "Client",
    "Command",
    "CommandInfo",
    "CommandResult",
    "Conflict",
    "ContextInfo",
    "Event",
    "FileInfo",
    "Files",
    "Forbidden",
    "InvalidRequest",
    "JobError",
    "JobFailed",
    "NotFound",
    "Paused",
    "Policy",
    "Result",
    "RungError",
    "Secret",
    "ServerError",
    "Session",
    "SessionInfo",
    "TooLarge",
    "ToolCall",
    "Tools",
    "Truncated",
    "Unauthorized",
    "Unreachable",
    "Unsupported",
    "Usage",
    "run",
    "run_async",
    "session",
]
