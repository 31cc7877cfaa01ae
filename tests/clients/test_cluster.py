"""Gateways and workers on a real NATS."""

import itertools
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import PASSWORD, Cluster
from test_http import events, eventually, fault, ok

JOBS = int(os.environ.get("RUNG_TEST_JOBS", 300))
HIDDEN_NEED = "__import__('sub' + 'process').getoutput('perl -pe 1 note')"


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


def run(api, code, **more):
    return api.post("/v1/run", json={"code": code, **more})


def cell(api, session, code):
    response = api.post(f"{session}/run", json={"code": code})
    return ok(response), response.headers["Rung-Worker"]


def open_session(api, **body):
    return f"/v1/sessions/{ok(api.post('/v1/sessions', json=body), 201)['id']}"


def members_that_logged(cluster: Cluster, request_id: str) -> list[str]:
    names = (name for name in cluster.members if f"request{{id={request_id}}}" in cluster.log(name))
    return sorted(name.split("-")[0] for name in names)


def test_work_climbs_from_a_wasm_worker_to_one_with_a_vm(cluster):
    one, two = cluster.gateway("one"), cluster.gateway("two")
    fault(run(one, "1"), 503, "no worker")
    cluster.worker("cheap", "wasm")
    eventually(lambda: one.get("/readyz").is_success and two.get("/readyz").is_success)
    session = open_session(one)
    result, worker = cell(two, session, "rows = [1, 2]\nopen('note', 'w').write('kept')")
    assert (result["tier"], worker) == ("wasm", "cheap")
    result, _ = cell(one, session, HIDDEN_NEED)
    assert "no worker has a VM" in result["error"]["message"]

    commanded = open_session(one)
    stays = one.post(f"{commanded}/commands", json={"command": "echo once >> log"})
    assert (ok(stays)["tier"], stays.headers["Rung-Worker"]) == ("wasm", "cheap")

    cluster.worker("big-1", "vm")
    cluster.worker("big-2", "vm")
    line = "echo again >> log; $(echo perl) -pe 1 log"
    climbs = ok(two.post(f"{commanded}/commands", json={"command": line}))
    assert (climbs["tier"], climbs["stdout"]) == ("vm", "once\nagain\n")
    assert len(ok(one.get(f"{commanded}/commands"))["commands"]) == 2
    ok(one.delete(commanded), 204)
    result, worker = cell(one, session, f"rows.append(3)\nprint('once')\nrows, {HIDDEN_NEED}")
    assert (result["value"], result["stdout"]) == ("([1, 2, 3], 'kept')", "once\n"), result
    assert (result["tier"], result["moved"]["whole"], worker[:3]) == ("vm", True, "big")
    assert cell(two, session, "sum(rows)")[0]["value"] == "6"
    assert [it["tier"] for it in ok(two.get("/v1/sessions"))["sessions"]] == ["vm"]
    ok(one.post(f"{session}/restart", json={"context": "python"}), 204)
    result, _ = cell(two, session, "'rows' in dir(), open('note').read()")
    assert result["value"] == "(False, 'kept')"
    ok(two.delete(session), 204)
    fault(one.get(session), 404, "no such session")

    code = f"import time\nprint(time.time(), ask(), flush=True)\nprint({HIDDEN_NEED})"
    body = {"code": code, "tools": ["ask"], "files": [{"name": "note", "content": "given"}]}
    seen = []
    for event in events(one, "/v1/run", body):
        seen.append(event)
        if event["type"] == "call":
            ok(two.post(f"/v1/calls/{event['id']}", json={"value": 7}), 204)
    result, kinds = seen[-1]["result"], Counter(it["type"] for it in seen)
    assert (result["tier"], kinds["call"], kinds["climbed"]) == ("vm", 1, 1), seen
    assert "".join(it["text"] for it in seen if it["type"] == "stdout") == result["stdout"]
    assert result["stdout"].split()[1:] == ["7", "given"]
    # The gateway and both workers log the job under one id.
    eventually(lambda: members_that_logged(cluster, result["id"]) == ["big", "cheap", "one"])
    assert all(f'worker="{it}"' in one.get("/metrics").text for it in ["cheap", "big-2"])


def test_a_dead_worker_loses_only_what_it_says_it_has(cluster):
    cluster.worker("first", "wasm")
    api = cluster.gateway("gateway")
    live, paused = open_session(api), open_session(api)
    cell(api, paused, "kept = 41")
    ok(api.post(f"{paused}/pause"))
    resumed = open_session(api)
    for code in ("n = 'first'", "n = 'second'"):
        cell(api, resumed, code)
        ok(api.post(f"{resumed}/pause"))
        ok(api.post(f"{resumed}/resume"))
    cell(api, resumed, "n = 'third'")
    effects = events(api, "/v1/run", {"code": "wait()", "tools": ["wait"]})
    assert next(effects)["type"] == "call"
    with ThreadPoolExecutor() as pool:
        pure = pool.submit(run, api, "import time\ntime.sleep(5)\n'again'")
        eventually(lambda: 'rung_running{worker="first"} 2' in api.get("/metrics").text)
        cluster.kill("first")
        cluster.worker("second", "wasm")
        assert ok(pure.result())["value"] == "'again'"
        assert pure.result().headers["Rung-Worker"] == "second"
    (ending,) = effects
    assert ending["result"]["status"] == "failed"
    assert "may have had effects" in ending["result"]["error"]["message"]
    lost = ok(api.post(f"{live}/run", json={"code": "1"}), 410)["error"]
    assert lost["code"] == "lost"
    logs = lambda: cluster.log("gateway") + cluster.log("second")  # noqa: E731
    eventually(lambda: "a worker has stopped answering" in logs() and lost["request_id"] in logs())
    ok(api.post(f"{paused}/resume"))
    result, _ = cell(api, paused, "kept + 1")
    assert (result["value"], result["warnings"]) == ("42", [])
    fault(api.post(f"{resumed}/run", json={"code": "n"}), 409, "as it was at its last pause")
    ok(api.post(f"{resumed}/resume"))
    assert cell(api, resumed, "n")[0]["value"] == "'second'"


def test_sessions_outlast_their_workers_end_and_a_rotation_of_their_key(cluster):
    cluster.worker("first", "wasm")
    api = cluster.gateway("gateway")
    sessions = [open_session(api) for _ in range(3)]
    for number, session in enumerate(sessions):
        cell(api, session, f"n = {number}")
    api.headers["X-API-Key"] = cluster.rung("key", "rotate", "team").stdout.strip()
    assert cluster.rung("key", "update", "team", "--max-sessions=3").returncode == 0
    assert "1000 running, 3 live" in cluster.rung("key", "list").stdout
    eventually(lambda: api.get(sessions[0]).is_success)
    fault(api.get(sessions[0], headers={"X-API-Key": cluster.key}), 401, "not known")

    cluster.worker("second", "wasm")
    cluster.stop("first")
    for number, session in enumerate(sessions):
        result, worker = cell(api, session, "n")
        assert (result["value"], result["warnings"], worker) == (str(number), [], "second")

    assert cluster.rung("key", "remove", "team").returncode == 0
    api.headers["X-API-Key"] = cluster.rung("key", "new", "team").stdout.strip()
    eventually(lambda: 'state="paused"} 3' in api.get("/metrics").text)
    fault(api.get(sessions[0]), 404, "no such session")


def test_large_files_pass_and_secrets_and_keys_are_not_stored(cluster):
    assert (
        "authorization"
        in cluster.rung(
            "key", "list", RUNG_CLUSTER=f"tls://rung:wrong@127.0.0.1:{cluster.port}"
        ).stderr
    )
    (cluster.folder / "policy.toml").write_text('ceiling-net = ["a.test"]')
    made = cluster.rung("key", "new", "net", f"--policy={cluster.folder / 'policy.toml'}")
    cluster.key = made.stdout.strip()
    cluster.worker("only", "wasm")
    api = cluster.gateway("gateway")

    text = os.urandom(2 << 20).hex()
    files = [{"name": "in", "content": text}]
    assert ok(run(api, "print(open('in').read())", files=files))["stdout"] == text + "\n"
    session = open_session(api)
    assert api.put(f"{session}/files?path=big", content=text).is_success
    assert api.get(f"{session}/files?path=big").text == text

    policy = {"secrets": [{"name": "TOKEN", "host": "a.test", "value": "hush-hush"}]}
    assert ok(run(api, "'in-' + 'the-ledger'", policy=policy))["status"] == "ok"
    ok(api.post(f"{open_session(api, policy=policy)}/pause"))
    named = {"json": {"code": "__import__('os').urandom(8)"}, "headers": {"Idempotency-Key": "a"}}
    assert ok(api.post("/v1/run", **named)) == ok(api.post("/v1/run", **named))

    assert cluster.rung("key", "remove", "net").returncode == 0
    eventually(lambda: run(api, "1").status_code == 401)
    cluster.stop("only")
    cluster.kill("nats")
    logs = cluster.log("gateway") + cluster.log("only")
    assert not any(secret in logs for secret in ("hush-hush", cluster.key[5:], PASSWORD))
    assert cluster.has_stored("in-the-ledger")
    assert not cluster.has_stored("hush-hush") and not cluster.has_stored(cluster.key[5:])


def test_each_job_has_one_result_whatever_dies(cluster):
    """Each asks both gateways under one name. A second run of it would give other bytes."""
    names = [f"worker-{it}" for it in range(3)]
    for name in names:
        cluster.worker(name, "wasm")
    gateways, done, faults = [cluster.gateway("one"), cluster.gateway("two")], [], Counter()

    def job(number):
        body = {"code": f"import os, time\ntime.sleep(0.05)\nprint({number}, os.urandom(8).hex())"}
        if number % 5 == 0:
            body["tools"] = ["effect"]
        headers = {"Idempotency-Key": str(number)}
        first, second = (ok(it.post("/v1/run", json=body, headers=headers)) for it in gateways)
        assert first == second
        if first["status"] == "failed":
            assert "tools" in body and "effects" in first["error"]["message"], first
        else:
            assert first["stdout"].split()[0] == str(number), first
        done.append(first["status"])

    with ThreadPoolExecutor(24) as pool:
        jobs = [pool.submit(job, it) for it in range(JOBS)]
        step = min(JOBS // 3, 400)
        for mark, name in zip(range(step, JOBS, step), itertools.cycle(["nats", *names])):
            while sum(it.done() for it in jobs) < mark:
                time.sleep(0.02)
            cluster.kill(name)
            faults[name.split("-")[0]] += 1
            cluster.start_nats() if name == "nats" else cluster.worker(name, "wasm")
        for it in jobs:
            it.result()
    print(f"results: {Counter(done)}; killed: {faults}")
    assert len(done) == JOBS and faults["nats"] and faults["worker"]
