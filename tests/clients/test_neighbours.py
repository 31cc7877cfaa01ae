"""Sessions that share a wasm worker: one's trouble costs no other its variables."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test_http import ok
from test_serve import operator  # noqa: F401


def cell(api, session, code, **fields):
    return ok(api.post(f"{session}/run", json={"code": code, **fields}))


def sessions_with_x(api, count):
    sessions = [f"/v1/sessions/{ok(api.post('/v1/sessions'), 201)['id']}" for _ in range(count)]
    for session in sessions:
        cell(api, session, "x = 1")
    return sessions


def workers_of(server):
    tasks = Path(f"/proc/{server.pid}/task").iterdir()
    return {int(pid) for task in tasks for pid in (task / "children").read_text().split()}


def test_timeouts_that_fall_while_a_worker_is_held_up_lose_no_variable(operator):  # noqa: F811
    server = operator.serve()
    api = operator.client()
    sessions = sessions_with_x(api, 6)
    workers = workers_of(server)
    for worker in workers:
        os.kill(worker, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        cells = [pool.submit(cell, api, session, "x", timeout="100ms") for session in sessions[:2]]
        # Long enough for an interrupt and a stop to be sent, and for a VM's grace to end.
        time.sleep(4)
        for worker in workers:
            os.kill(worker, signal.SIGCONT)
    assert [it.result()["restarted"] for it in cells] == [False, False]
    assert [cell(api, session, "x")["value"] for session in sessions] == ["1"] * 6
    assert workers_of(server) == workers


def test_a_large_fork_and_a_large_allocation_spare_their_neighbours(operator):  # noqa: F811
    operator.serve()
    api = operator.client()
    large, *others = sessions_with_x(api, 5)
    cell(api, large, "big = bytes(range(256)) * (100 << 12)")
    job = {"code": "b'x' * (2000 << 20)", "policy": {"memory": "2100M", "timeout": "100ms"}}
    with ThreadPoolExecutor() as pool:
        fork = pool.submit(api.post, f"{large}/fork", json={})
        allocation = pool.submit(api.post, "/v1/run", json=job)
        while not (fork.done() and allocation.done()):
            assert not cell(api, others[0], "x", timeout="1s")["restarted"]
    assert ok(allocation.result())["status"] == "timeout"
    copy = f"/v1/sessions/{ok(fork.result(), 201)['sessions'][0]['id']}"
    whole = "big.count(bytes(range(256))) == 100 << 12"
    assert [cell(api, session, whole)["value"] for session in (large, copy)] == ["True"] * 2
    assert [cell(api, session, "x")["value"] for session in others] == ["1"] * 4


def test_a_worker_that_is_killed_is_logged_and_flagged(operator):  # noqa: F811
    server = operator.serve()
    api = operator.client()
    (session,) = sessions_with_x(api, 1)
    for worker in workers_of(server):
        os.kill(worker, signal.SIGKILL)
    logged = server.logged("has died", "session=")
    assert session.rpartition("/")[2] in logged
    assert cell(api, session, "1")["restarted"]
