"""The asyncio loop for top-level `await`, which all the cells of a session share.

Jupyter's loop is always running, so a cell can make a task and cannot call `asyncio.run`. This one
runs while a cell awaits and between cells, and is handed to a cell that asks for the running loop.
So both work.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine
from typing import Any

from rung_cell.runner import State

# The turns that ready tasks get between two cells. A task that never waits is always ready.
MAX_TURNS = 100

_real = {name: vars(asyncio)[name] for name in ("create_task", "get_running_loop")}


class Shared:
    """The loop's owner, and the process that has made it."""

    runner: asyncio.Runner | None = None
    process = 0


class Policy(asyncio.DefaultEventLoopPolicy):
    """Gives the session's loop where the job has set none, as after `asyncio.run`."""

    def get_event_loop(self) -> asyncio.AbstractEventLoop:
        if vars(self)["_local"]._loop is None and _is_main_thread():
            return _runner().get_loop()
        return super().get_event_loop()


def run(coroutine: Coroutine[Any, Any, object]) -> object:
    if State.notebook:
        return _runner().run(coroutine)
    with asyncio.Runner() as runner:
        return runner.run(coroutine)


def share() -> None:
    """Lets the code of a cell that does not await reach the session's loop."""
    for stand_in in create_task, get_running_loop:
        if vars(asyncio)[stand_in.__name__] is _real[stand_in.__name__]:
            vars(asyncio)[stand_in.__name__] = stand_in
    former: Any = asyncio.get_event_loop_policy()
    if type(former) is asyncio.DefaultEventLoopPolicy:
        policy = Policy()
        vars(policy).update(vars(former))
        asyncio.set_event_loop_policy(policy)


def withdraw() -> bool:
    """Takes back what `share` has changed in asyncio, and returns whether the loop has work."""
    for stand_in in create_task, get_running_loop:
        if vars(asyncio)[stand_in.__name__] is stand_in:
            vars(asyncio)[stand_in.__name__] = _real[stand_in.__name__]
    loop = _open_loop()
    return bool(loop and (loop._ready or any(not it.cancelled() for it in loop._scheduled)))


def catch_up() -> None:
    """Runs what is ready or due, without waiting."""
    loop = _open_loop()
    if loop is None or loop.is_running():
        return
    for _ in range(MAX_TURNS):
        loop.call_soon(loop.stop)
        loop.run_forever()
        if not loop._ready:
            break


def create_task(coro: Any, **options: Any) -> Any:
    """Schedules a coroutine on the running loop, or else on the session's, and returns its task."""
    if asyncio._get_running_loop() is None and _is_main_thread():
        return _runner().get_loop().create_task(coro, **options)
    return _real["create_task"](coro, **options)


def get_running_loop() -> Any:
    """Returns the running loop. Where none runs, the job's own code gets the session's."""
    if loop := asyncio._get_running_loop():
        return loop
    # A library asks in order to learn whether it may run a loop itself.
    caller = sys._getframe(1).f_code.co_filename
    is_library = caller.startswith("/usr/") or "/site-packages/" in caller
    if is_library or not _is_main_thread():
        return _real["get_running_loop"]()
    return _runner().get_loop()


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _open_loop() -> Any:
    """The session's loop, unless the job has closed it or this is a forked child."""
    if Shared.runner is None or Shared.process != os.getpid():
        return None
    loop = Shared.runner.get_loop()
    return None if loop.is_closed() else loop


def _runner() -> asyncio.Runner:
    if Shared.runner is None or _open_loop() is None:
        Shared.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        Shared.process = os.getpid()
    return Shared.runner
