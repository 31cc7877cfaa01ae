"""What the front ends say of the default environment, and give of it."""

import re
from typing import Any

from e2b import Sandbox as PlainSandbox
from e2b_code_interpreter import Sandbox  # type: ignore
from test_mcp import fails, in_loop, over_stdio, works
from test_serve import operator  # noqa: F401


@in_loop
async def test_a_model_finds_what_the_descriptions_name() -> None:
    async with over_stdio("--native", "process", "--timeout", "300s") as client:
        told = {tool.name: tool.description or "" for tool in (await client.list_tools()).tools}
        [packages] = re.findall(r"Installed: ([^.]+)\.", told["run_code"])
        assert {"pandas", "scikit-learn", "pyarrow"} <= set(packages.split(", "))
        code = f"import importlib.metadata as m\nall(map(m.version, {packages.split(', ')}))"
        assert (await works(client, code=code)).startswith("True")

        [programs] = re.findall(r"\. ([^.]+) are installed", told["run_command"])
        assert "jq" in programs and "no sudo" in told["run_command"]
        await works(client, "run_command", command=f"type {re.sub(',| and', '', programs)}")
        assert "its pip or npm package" in await fails(client, "run_command", command="absent")

        code = "display({'application/vnd.plotly.v1+json': {}}, raw=True)"
        assert "was left out. To see a chart" in await works(client, code=code)

        # Linux takes 128K in one argument.
        script = f"wc -c <<'END'\n{'a' * 1_000_000}\nEND"
        assert await works(client, "run_command", command=script) == "1000001\n"


def test_e2bs_code_interpreter_has_its_size_within_the_keys_limits(
    operator: Any,  # noqa: F811
) -> None:
    operator.serve("--max-memory=8G")

    def size(kind: Any, name: str, *quotas: str, policy: str = "") -> tuple[int, int]:
        key = operator.key("new", name, *quotas, policy=policy).stdout.strip()
        options = {"api_key": key.replace("rung_", "e2b_"), "api_url": operator.url}
        with kind.create(**options) as sandbox:
            info = sandbox.get_info()
        return info.memory_mb, info.cpu_count

    assert size(Sandbox, "usual") == (2048, 2)
    assert size(PlainSandbox, "base") == (512, 1)
    assert size(Sandbox, "small", policy='memory = "256M"\ncpus = 1') == (256, 1)
    assert size(Sandbox, "large", policy='memory = "3G"\ncpus = 3') == (3072, 3)
    assert size(Sandbox, "shared", "--max-memory=2G") == (1024, 2)
