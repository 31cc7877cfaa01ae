"""The magics that differ in a sandbox."""

import shlex
import sys

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class


@magics_class
class SandboxMagics(Magics):
    @line_magic
    def pip(self, line: str) -> None:
        """Runs pip, as in `%pip install six`. The result says whether a restart is needed."""
        self.shell.system(f"{shlex.quote(sys.executable)} -m pip {line}")

    @line_magic
    def checkpoint(self, line: str) -> None:
        """`%checkpoint [NAME]`, alone in a cell, saves the session's files."""
        raise UsageError("%checkpoint [NAME] must be the only line of its cell")

    @line_magic
    def rollback(self, line: str) -> None:
        """`%rollback [NAME]`, alone in a cell, restores the session's files."""
        raise UsageError("%rollback [NAME] must be the only line of its cell")

    @line_magic
    def restart(self, line: str) -> None:
        """`%restart`, alone in a cell, starts the interpreter anew and keeps the files."""
        raise UsageError("%restart must be the only line of its cell")

    @line_magic
    def store(self, line: str) -> object:
        """Keeps variables in IPython's profile: `%store x` saves, and `%store -r` restores."""
        self.shell.open_profile()
        self.shell.extension_manager.load_extension("storemagic")
        return self.shell.run_line_magic("store", line)
