"""Why a request got no result. A job that ran and failed is a result, not an error."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rung._types import CommandResult, Result


class RungError(Exception):
    """A refusal or a fault. `hint` says what to do about it, and `code` is the server's word."""

    request_id: str | None = None
    """What to search the server's log for."""
    errno: int | None = None
    """Linux's error number, if the sandbox refused a file or process operation."""

    def __init__(self, message: str, hint: str | None = None, code: str | None = None) -> None:
        super().__init__(message, hint, code)
        self.message = message
        self.hint = hint
        self.code = code

    def __str__(self) -> str:
        return f"{self.message} (hint: {self.hint})" if self.hint else self.message


class InvalidRequest(RungError):
    """An argument is wrong."""


class Unauthorized(RungError):
    """The key is missing or unknown."""


class Forbidden(RungError):
    """The request asks for more than the key, or the sandbox's user, may have."""


class NotFound(RungError):
    """There is no such session, file or command."""


class Conflict(RungError):
    """The session or the file is not in a state that allows it."""


class Paused(Conflict):
    """The session must be resumed first."""


class TooLarge(RungError):
    """The request is over the server's limit."""


class Unsupported(RungError):
    """It needs a tier that is not allowed or not there."""


class Busy(RungError):
    """The server or the key's quota stayed full through every retry."""


class ServerError(RungError):
    """The server broke, is shutting down, or is not rung."""


class Unreachable(RungError):
    """The server could not be started or reached, or the connection broke."""


class JobFailed(RungError):
    """What `check` raises for code that did not succeed."""

    result: Result | CommandResult


class Truncated(RungError):
    """`collect` could not bring back every file. The job has run, and `result` has the rest."""

    result: Result


_BY_CODE: dict[str, type[RungError]] = {
    "invalid": InvalidRequest,
    "unauthorized": Unauthorized,
    "forbidden": Forbidden,
    "not_found": NotFound,
    "conflict": Conflict,
    "paused": Paused,
    "too_large": TooLarge,
    "unsupported": Unsupported,
    "busy": Busy,
    "quota": Busy,
}


def from_json(error: dict[str, Any]) -> RungError:
    code = error["code"]
    failure = _BY_CODE.get(code, ServerError)(error["message"], error.get("hint"), code)
    failure.request_id = error.get("request_id")
    failure.errno = error.get("errno")
    return failure
