"""The first cell of a session whose next one displays something, and is killed."""

import contextlib
import os
import time

from IPython.display import clear_output, display

clear_output()


def show_some() -> None:
    display("cleared")
    clear_output(wait=True)
    handle = display("old", display_id=True)
    display("last")
    handle.update("new")


def show_progress() -> None:
    """Sends more in all than a whole report may have."""
    for step in range(400):
        clear_output(wait=True)
        handle = display({"text/plain": str(step).ljust(30_000)}, raw=True, display_id=True)
        handle.update({"text/plain": str(step).rjust(30_000)}, raw=True)
    handle.update("done")


def outlast_the_time() -> None:
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(1000)


def crash() -> None:
    os._exit(3)
