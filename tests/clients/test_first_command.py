"""A session's first command that needs Linux, and so starts its sandbox there."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from test_mcp import in_loop, over_stdio, works


@in_loop
async def test_the_first_command_enters_a_folder_that_the_host_has_just_changed():
    # The sandbox first looks at the folder while it is being told of the change.
    for _ in range(10):
        with TemporaryDirectory() as project:
            async with over_stdio("--native", "process", "--dir", project) as client:
                Path(project, "data.csv").write_text("just written\n")
                os.utime(project)
                read = "perl -pe 1 data.csv"
                assert "just written" in await works(client, "run_command", command=read)
