"""What starting and ending a process does on Linux, for an interpreter woken from a snapshot."""

import atexit
import gc
import io
import os
import random
import sys
from collections.abc import Iterable
from typing import Any

import _rung
import rung_cell

FILE_LAYERS = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO}


class Process:
    """Made last thing before the snapshot."""

    def __init__(self) -> None:
        self.environment = _rung.environment()
        # How many modules stay when `__main__` has been dropped.
        self.preloaded = len(sys.modules) - 1

    def serve(self, request: bytes) -> int:
        self._start()
        status = rung_cell.run(request, _rung.report)
        atexit._run_exitfuncs()
        self._finalise()
        return status if _flush((sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)) else 120

    def _start(self) -> None:
        random.seed()
        environment = _rung.environment()
        if environment != self.environment:
            os.environb.clear()
            for variable in environment.split(b"\0")[:-1]:
                name, _, value = variable.partition(b"=")
                os.environb[name] = value

    def _finalise(self) -> None:
        """Drops the job's modules, so that `__del__` runs and files left open are written out."""
        # The collector finalises in any order, so a file could close under a buffer that has data.
        files = [item for item in gc.get_objects() if type(item) in FILE_LAYERS]
        _flush(files)
        buffers = [file for file in files if not isinstance(file, io.TextIOWrapper)]
        del files
        sys.modules.pop("__main__", None)
        if len(sys.modules) > self.preloaded:
            for name in list(sys.modules)[self.preloaded :]:
                del sys.modules[name]
        gc.collect()
        _flush(buffers)


def _flush(streams: Iterable[Any]) -> bool:
    flushed = True
    for stream in streams:
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            flushed = False
    return flushed
