"""schemathesis, against the document that the server publishes."""

import os
import subprocess
import sys

from test_serve import operator  # noqa: F401


def test_no_request_gets_a_5xx_or_an_answer_that_the_document_does_not_describe(operator):  # noqa: F811
    # A generated job could otherwise start a VM, or run for long.
    key = operator.key("new", "fuzzer", policy="tier = 'wasm'\ntimeout = '1s'").stdout.strip()
    operator.serve()
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance,ignored_auth"
    words = [
        *(os.path.join(os.path.dirname(sys.executable), "schemathesis"), "run"),
        *(f"{operator.url}/openapi.json", f"--header=Authorization: Bearer {key}"),
        *(
            f"--checks={checks}",
            "--max-examples=5",
            "--phases=examples,fuzzing,stateful",
            "--seed=1",
        ),
    ]
    done = subprocess.run(words, cwd=operator.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
