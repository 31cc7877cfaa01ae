"""What a model is told when the gateway refuses a package."""

from pathlib import Path
from tempfile import TemporaryDirectory

from test_mcp import fails, in_loop, over_stdio, works


@in_loop
async def test_a_refused_install_names_the_option() -> None:
    with TemporaryDirectory() as project:
        Path(project, "data.csv").write_text("1\n")
        async with over_stdio(
            "--native", "process", "--timeout", "300s", "--dir", project
        ) as client:
            for _ in range(2):
                text = await fails(client, "install_packages", pip=["spelt-out"])
                assert "spelt-out is not well known" in text and "--packages allow" in text
            assert "--packages" not in await works(client, "run_command", command="true")
