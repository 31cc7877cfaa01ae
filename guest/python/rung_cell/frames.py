"""Keeps rung's hooks in the import machinery out of a job's warnings and tracebacks."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def as_machinery(function: Any) -> Any:
    """Has Python pass over `function` wherever it passes over the rest of `importlib`."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def drop_own_frame(error: BaseException) -> None:
    """For a hook that has caught `error`, and passes it on with a bare `raise`."""
    if error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next
