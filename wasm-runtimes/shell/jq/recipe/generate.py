"""Writes the files that jq's own build system would."""

import json
import re
import subprocess
from pathlib import Path

# The functions that jq looks for, and glibc does not offer.
ABSENT = {"pow10", "__exp10"}


def ask_debians_jq(option: str) -> str:
    return subprocess.check_output(["jq", option], text=True).strip()


def define(path: str, name: str, text: str) -> None:
    Path(path).write_text(f"#define {name} {json.dumps(text)}\n")


define("jq/src/version.h", "JQ_VERSION", ask_debians_jq("--version").removeprefix("jq-"))
define("jq/src/config_opts.inc", "JQ_CONFIG", ask_debians_jq("--build-configuration"))

lines = Path("jq/src/builtin.jq").read_text().splitlines(keepends=True)
Path("jq/src/builtin.inc").write_text("\n".join(json.dumps(it, ensure_ascii=False) for it in lines))

sought = re.findall(r"AC_CHECK_MATH_FUNC\((\w+)", Path("jq/configure.ac").read_text())
found = [f"#define HAVE_{name.upper()} 1\n" for name in sought if name not in ABSENT]
Path("maths.h").write_text("".join(found))
