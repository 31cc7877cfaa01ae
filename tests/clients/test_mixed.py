"""A session whose commands and cells climb at random gives what Linux alone gives.

`RUNG_TEST_SEEDS` sets how many sessions to try.
"""

import json
import os
from collections import Counter
from typing import Any

import httpx
import pytest
from mixed_steps import PACKAGES, Step, steps
from test_http import cell, command, ok
from test_serve import Operator, operator  # noqa: F401
from wheels import wheel

SEEDS = int(os.environ.get("RUNG_TEST_SEEDS", "3"))
# One in so many climbs to a VM, and the others to the process tier.
VM_SEEDS = 10


def open_both(server: Operator, linux: str) -> list[httpx.Client]:
    """Returns a session that starts in wasm and climbs to `linux`, and one that is there alone."""
    server.serve()
    sessions = []
    for setting in "native", "tier":
        key = server.key("new", setting, policy=f"{setting} = '{linux}'\ntimeout = '300s'").stdout
        session = server.client(key)
        made = ok(session.post("/v1/sessions"), 201)
        session.base_url = f"{server.url}/v1/sessions/{made['id']}"
        sessions.append(session)
    return sessions


def upload_wheels(session: httpx.Client) -> None:
    for name in PACKAGES:
        content = wheel(name, "1", {f"{name}.py": f"NAME = {name!r}\n"})
        path = {"path": f"{name}-1-py3-none-any.whl"}
        session.put("/files", params=path, content=content).raise_for_status()


def take(session: httpx.Client, step: Step, number: int) -> tuple[Any, str | None]:
    """Returns what a step shows, and its tier."""
    kind, text = step
    if kind == "upload":
        return session.put("/files", params={"path": text}, content=f"{number}\n").status_code, None
    if kind == "download":
        answer = session.get("/files", params={"path": text})
        return answer.content if answer.is_success else answer.status_code, None
    if kind == "command":
        # A command in the background is taken back sooner than one that is waited for.
        result = command(session, text) if number % 2 else follow(session, text)
    else:
        result = cell(session, text, lang=kind)
        assert not result["restarted"] and (result["moved"] or {"whole": True})["whole"], result
    return [result[name] for name in ("exit_code", "stdout", "stderr")], result["tier"]


def follow(session: httpx.Client, line: str) -> dict[str, Any]:
    pid = command(session, line, 201, background=True)["pid"]
    result: dict[str, Any] = {"stdout": "", "stderr": ""}
    with session.stream("GET", f"/commands/{pid}/output?from=0") as response:
        for event in map(json.loads, response.iter_lines()):
            if event["type"] in result:
                result[event["type"]] += event["text"]
    return event | result


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_mixed_session_is_as_in_linux_alone(operator: Operator, seed: int) -> None:  # noqa: F811
    linux = "vm" if seed % VM_SEEDS == 1 else "process"
    mixed, alone = open_both(operator, linux)
    upload_wheels(mixed)
    upload_wheels(alone)
    work = steps(seed)
    tiers = []
    for number, step in enumerate(work):
        expected, _ = take(alone, step, number)
        seen, tier = take(mixed, step, number)
        assert seen == expected, f"step {number} in {tier}, the last of {work[: number + 1]}"
        if step[0] == "command":
            tiers.append(tier)
    print(f"seed {seed}: {Counter(tiers)}")
    assert tiers[0] == "wasm" and "wasm" in tiers[tiers.index(linux) :], tiers
