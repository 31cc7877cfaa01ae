"""A bash context in wasm gives what one in Linux gives, and climbs with its state."""

from typing import Any

import pytest
from test_http import cell, command, ok
from test_mixed import open_both
from test_serve import Operator, operator  # noqa: F401

SET_UP = [
    "mkdir -p \"in 'x'\"; cd in*; text=$'a\\n\\'b\\' é\\xff'; list=(1 'b c' [7]=d); declare -i n=2",
    "export SHOWN=$text EMPTY; unset LANG; export -n USER; declare -n ref=n; readonly FIXED=1",
    "umask 027; shopt -s nullglob extglob; set -o pipefail; [[ abc =~ (b) ]]; IFS=:; BASH_A=1; ls",
    "nope; echo $?; false",
    "echo 'open",
    "cat; echo ${ONCE-unset}",
]
LOOK = """\
ref+=1; declare -p text list n ref SHOWN EMPTY LANG USER FIXED BASH_REMATCH IFS ONCE BASH_A
pwd; echo "$OLDPWD" $0 $# $- $SHLVL none*; umask; type ls; shopt extglob; false | true"""
# Each leaves what only a bash that stays can keep, and then shows it.
LASTING = [
    ("f() {\n  nope\n}", "f"),
    ("declare -A map=([b]=1 [a]=2)", "echo ${!map[@]}"),
    ("exec 7> seven", "echo a >&7; cat seven"),
    ("name=trap; $name 'echo failed' ERR", "false"),
    ("alias hello='echo hello'", "hello"),
    ("pushd / > /dev/null", "dirs"),
    ("true &", "wait $!"),
    ("exit 4", "echo $text"),
    ("perl -e 1", ":"),
]


class Pair:
    """One session that starts in wasm, and one that is in Linux alone."""

    def __init__(self, server: Operator) -> None:
        self.sessions = open_both(server, "process")

    def run(self, code: str, context: str = "bash", **more: Any) -> str:
        """Runs a cell in both, compares the results, and returns the first one's tier."""
        results = [cell(it, code, lang="bash", context=context, **more) for it in self.sessions]
        fields = "status", "exit_code", "stdout", "stderr", "restarted"
        seen, expected = ({name: result[name] for name in fields} for result in results)
        assert seen == expected, code
        return results[0]["tier"]


@pytest.fixture
def pair(operator: Operator) -> Pair:  # noqa: F811
    return Pair(operator)


def test_a_context_keeps_its_state_in_wasm_and_climbs_for_what_only_bash_holds(pair: Pair) -> None:
    for number, (leave, show) in enumerate(LASTING):
        context = f"bash-{number}"
        for code in SET_UP if number == 0 else SET_UP[:3]:
            assert pair.run(code, context, env={"ONCE": "it's"}) == "wasm", code
        assert pair.run(LOOK, context) == "wasm"
        assert pair.run(f"echo once >> ../log\n{leave}", context) == "process", leave
        pair.run(f"{show}\n{LOOK}", context)
        pair.run("wc -l < ../log; rm -f seven", context)
        # A bash that has a file open would keep the next context out of wasm.
        for session in pair.sessions:
            ok(session.delete("/contexts", params={"context": context}), 204)


def test_a_pause_a_fork_and_a_restart_treat_the_state_as_variables(pair: Pair) -> None:
    session = pair.sessions[0]
    cell(session, "count=1; cd /tmp", lang="bash")
    ok(session.post("/pause"))
    ok(session.post("/resume", json={}))
    look = "echo $((++count)) $PWD"
    assert cell(session, look, lang="bash")["stdout"] == "2 /tmp\n"
    [fork] = ok(session.post("/fork", json={}), 201)["sessions"]
    copy = session.base_url.join(f"/v1/sessions/{fork['id']}/run")
    forked = ok(session.post(copy, json={"code": look, "lang": "bash"}))
    assert (forked["stdout"], forked["tier"]) == ("3 /tmp\n", "wasm")
    session.post("/restart").raise_for_status()
    assert cell(session, look, lang="bash")["stdout"] == "1 /workspace\n"


@pytest.mark.parametrize("change", ["mv a b", "rm -r a"])
def test_a_context_stays_in_a_folder_that_is_moved_or_removed(pair: Pair, change: str) -> None:
    pair.run("mkdir -p a/in; cd a/in; touch own; kept=1")
    for session in pair.sessions:
        command(session, change)
    pair.run("echo $kept $PWD *; /bin/pwd; ls /workspace")


def test_a_cell_that_runs_out_of_time_costs_no_variables(pair: Pair) -> None:
    pair.run("kept=1")
    pair.run("echo begun; own=2; while :; do :; done", timeout="1s")
    pair.run("echo $kept $own")
