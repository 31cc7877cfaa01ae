"""This interpreter itself, with no sandbox."""

import contextlib
import io
import sys

from driving import serve

names: dict[str, object] = {"__name__": "__main__"}


def warm(code: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        exec(code, names)
    return stdout.getvalue()


serve(sys.version.split()[0], warm)
