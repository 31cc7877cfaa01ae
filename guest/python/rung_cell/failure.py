"""An uncaught exception, shown with the job's frames and none of rung's."""

from __future__ import annotations

import sys

from rung_cell.records import write_text
from rung_cell.runner import INTERRUPTED, State, exit_status, safely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType

    from rung_cell.records import Send

OWN_FOLDER = "/usr/lib/rung/"
# What drives a top-level `await`, between the runner and the job.
EVENT_LOOP = "/usr/lib/python3.13/asyncio/"


def report(error: BaseException, send: Send) -> int:
    """Returns the exit status."""
    if isinstance(error, MemoryError):
        # First, and from constants: there may be no memory for the rest.
        send(b"out_of_memory 0\n")
    import traceback

    hide_own_frames(error)
    styled = State.shell and State.shell.styled_traceback(error)
    text = styled or "".join(traceback.format_exception(error))
    write_text(send, b"error_name", type(error).__name__)
    write_text(send, b"error_message", safely(str, error))
    write_text(send, b"error_traceback", text)
    try:
        if styled:
            sys.stderr.write(styled)
        else:
            sys.excepthook(type(error), error, error.__traceback__)
    except SystemExit as leaving:
        return exit_status(leaving.code)
    except BaseException as second:
        hide_own_frames(second)
        second.__context__ = None
        more = "".join(traceback.format_exception(second))
        sys.stderr.write(f"Error in sys.excepthook:\n{more}\nOriginal exception was:\n{text}")
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def hide_own_frames(error: BaseException) -> None:
    """Takes them out of an exception's traceback, and out of those of its causes and members."""
    own = (OWN_FOLDER, State.shell.package_folder) if State.shell else (OWN_FOLDER,)
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        current = pending.pop()
        if current is None or id(current) in seen:
            continue
        seen.add(id(current))
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions
        kept: list[TracebackType] = []
        link = current.__traceback__
        while link is not None:
            hidden = own if kept else (*own, EVENT_LOOP)
            if not link.tb_frame.f_code.co_filename.startswith(hidden):
                kept.append(link)
            link = link.tb_next
        chain: TracebackType | None = None
        for link in reversed(kept):
            link.tb_next, chain = chain, link
        BaseException.with_traceback(current, chain)
