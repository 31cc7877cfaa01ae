"""What starting and ending a process does on Linux, for an interpreter started from a snapshot."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Any

import _rung
from rung_cell import generators, preloading, runner
from rung_cell.records import Request
from rung_wasm import baseline, hidden, installed, leftovers, packages, packing, rehearsal, system
from rung_wasm.frames import unseen

FILE_LAYERS = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO}


class Process:
    """Made last thing before the snapshot."""

    def __init__(self) -> None:
        self.environment = _rung.environment()
        # How many modules stay when `__main__` has been dropped.
        self.preloaded = len(sys.modules) - 1
        # At the end `logging` would flush this handler's stream, which is flushed anyway.
        vars(logging)["_handlerList"].clear()
        # Each rehearsed job ends with a collection, which must not look at the whole library.
        gc.collect()
        gc.freeze()
        rehearsal.rehearse(self._rehearse)
        hidden.hide()
        gc.unfreeze()

    def serve(self, data: bytes) -> int:
        request = Request(data)
        _rung.climb_for_memory(b"may_climb" in request.fields)
        if request.action == "export":
            with hidden.shown():
                return packing.serve(request)
        if request.action == "preload":
            return self._preload(request)
        if request.action == "load_stack":
            return _load_stack(request)
        if request.action == "close":
            return self._end(0)
        # A session that climbs imports it in the VM, to set its state.
        if b"random" in request.fields.get(b"neighbours", b"").split(b"/"):
            _rung.climb("a granted module named random needs a newly started Python")
        if b"woken" in request.fields:
            _rung.reseed_sqlite()
        if runner.State.namespace is None:
            self._start()
            if request.is_cell:
                _require_folder(request)
                baseline.note_later_imports()
        status = runner.serve(request, _rung.report)
        if not request.is_cell:
            return self._end(status)
        if leftovers.dropped:
            leftovers.reap_dropped()
        if status == runner.INTERRUPTED:
            leftovers.settle_interrupted()
        return status

    def _preload(self, request: Request) -> int:
        """For a template, whose snapshot is taken when this returns."""
        installed.read_bundle()
        try:
            preloading.load(request)
        except Exception:
            return 1
        if system.open_descriptors():
            _rung.climb("a preloaded module that keeps a file open needs the VM")
        sys.path_importer_cache.pop(os.getcwd(), None)
        self.preloaded = len(sys.modules) - 1
        with hidden.shown():
            baseline.note_all()
        _rung.reseed_sqlite()
        _rung.prepare_snapshot()
        return 0

    def _rehearse(self, request: Request) -> int:
        """A job, but for the exit handlers, which run only once."""
        hidden.hide()
        self._start()
        return self._finish(runner.serve(request, _rung.report))

    def _end(self, status: int) -> int:
        atexit._run_exitfuncs()
        return self._finish(status)

    def _finish(self, status: int) -> int:
        self._finalise()
        streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
        return status if runner.flush(streams) else 120

    def _start(self) -> None:
        vars(logging)["_startTime"] = _rung.unrecorded_time()
        generators.reseed_job(os.urandom(32))
        installed.read_bundle()
        environment = _rung.environment()
        if environment != self.environment:
            os.environb.clear()
            for variable in environment.split(b"\0")[:-1]:
                name, _, value = variable.partition(b"=")
                os.environb[name] = value

    @unseen
    def _finalise(self) -> None:
        """Drops the job's modules, so that `__del__` runs and files left open are written out."""
        # The collector finalises in any order, so a file could close under a buffer that has data.
        files = [item for item in gc.get_objects() if type(item) in FILE_LAYERS]
        runner.flush(files)
        buffers = [file for file in files if not isinstance(file, io.TextIOWrapper)]
        del files
        runner.State.namespace = None
        sys.modules.pop("__main__", None)
        if len(sys.modules) > self.preloaded:
            stacked = baseline.set_aside
            for name in list(sys.modules)[self.preloaded :]:
                if sys.modules[name] is not (hidden.preloaded.get(name) or stacked.get(name)):
                    del sys.modules[name]
        gc.collect()
        runner.flush(buffers)


def _load_stack(request: Request) -> int:
    """For one of the data pack's snapshots, which is taken when this returns."""
    with hidden.shown():
        stack = _import_unseen("rung_wasm.stack")
    stack.load(request.values(b"module"))
    with hidden.shown():
        baseline.note_all()
    _rung.reseed_sqlite()
    _rung.prepare_snapshot()
    return 0


def _import_unseen(name: str) -> Any:
    """Imports a module of rung's own that the plain Python does without."""
    before = set(sys.modules)
    sys.path.append(packages.OWN_CODE)
    __import__(name)
    sys.path.remove(packages.OWN_CODE)
    return {it: sys.modules.pop(it) for it in sys.modules.keys() - before}[name]


def _require_folder(request: Request) -> None:
    """Leaves it to Linux to report a context's starting folder that cannot be entered."""
    folder = request.fields.get(b"folder")
    if folder and not (os.path.isdir(folder) and os.access(folder, os.X_OK)):
        _rung.climb("a working directory that cannot be entered needs a Linux kernel")
