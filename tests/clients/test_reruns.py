"""Output that a climb's rerun contradicts, over rung's own API and E2B's."""

from e2b_code_interpreter import Sandbox
from test_http import api, cell, events, open_session

# An address has 32 bits only in wasm.
CODE = """print(len(repr(object()).split()[-1]) < 12)
__import__('sub' + 'process').run(['perl', '-e', '1']) and None"""


def test_a_streamed_job_or_cell_fails():
    for http, path in (api, "/v1/run"), (open_session(), "/run"):
        *lines, last = events(http, path, {"code": CODE})
        assert {"type": "diverged"} in lines
        assert (last["result"]["status"], last["result"]["stdout"]) == ("failed", "False\n")


def test_a_cell_that_is_not_streamed_gives_the_rerun_alone():
    result = cell(open_session(), CODE)
    assert (result["status"], result["stdout"]) == ("ok", "False\n")


def test_e2b_gives_an_error():
    with Sandbox.create() as sandbox:
        assert "did not repeat the output" in sandbox.run_code(CODE).error.value
