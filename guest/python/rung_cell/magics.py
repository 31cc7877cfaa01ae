"""What a cell's `!` and `%` lines do."""

import importlib
import os
import re
import subprocess
import sys
import time
from typing import Any

# They set up a notebook's front end, and there is none.
IGNORED = {"autoreload", "config", "load_ext", "matplotlib", "reload_ext"}
SHELL = {"cat", "cp", "ls", "mkdir", "mv", "pip", "rm"}
KNOWN = "%pip, %cd, %pwd, %env, %time, %%bash, %%time and %%writefile"
# The host carries these out.
ALONE = {"checkpoint", "rollback"}

_timers: list[float] = []


class UsageError(Exception):
    """A `%` command that cannot be carried out."""

    __module__ = "builtins"


def line(command: str, names: dict[str, Any], is_assigned: bool) -> object:
    command = _expand(command, names)
    if command.startswith("!"):
        return _shell(command[1:], capture=is_assigned)
    name, _, rest = command[1:].strip().partition(" ")
    rest = rest.strip()
    if name in SHELL:
        return _shell(f"{name} {rest}", capture=is_assigned, must_succeed=name == "pip")
    if name == "cd":
        os.chdir(os.path.expanduser(rest.strip("'\"") or "~"))
        print(os.getcwd())
    elif name == "pwd":
        return os.getcwd()
    elif name == "env":
        variable, *value = re.split(r"\s*=\s*|\s+", rest, maxsplit=1)
        if not value:
            return os.environ[variable] if variable else dict(os.environ)
        os.environ[variable] = value[0]
    elif name in ALONE:
        raise UsageError(f"%{name} [NAME] must be the only line of its cell")
    elif name not in IGNORED:
        raise UsageError(f"%{name} is not known here; rung has {KNOWN}")
    return None


def cell(command: str, body: str, names: dict[str, Any]) -> None:
    name, _, rest = _expand(command, names).strip().partition(" ")
    path = rest.removeprefix("-a ").strip()
    if name in ("bash", "sh"):
        _shell(body, must_succeed=True)
    elif name == "writefile" and path:
        with open(path, "a" if rest.startswith("-a ") else "w") as file:
            file.write(body if body.endswith("\n") else body + "\n")
        print(f"Writing {path}")
    else:
        raise UsageError(f"%%{command.strip()} is not known here; rung has {KNOWN}")


def start_timer() -> None:
    _timers.append(time.perf_counter())


def stop_timer() -> None:
    print(f"Wall time: {time.perf_counter() - _timers.pop():.3g} s")


def _shell(command: str, capture: bool = False, must_succeed: bool = False) -> list[str] | None:
    sys.stdout.flush()
    sys.stderr.flush()
    done = subprocess.run(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if capture else None,
        stderr=subprocess.STDOUT if capture else None,
    )
    # It may have installed something.
    importlib.invalidate_caches()
    if must_succeed and done.returncode != 0:
        raise UsageError(f"the command failed with status {done.returncode}")
    return os.fsdecode(done.stdout).splitlines() if capture else None


def _expand(command: str, names: dict[str, Any]) -> str:
    """Fills in `{expression}` and `$name`. What Python cannot evaluate is left to the shell."""

    def fill(found: re.Match[str]) -> str:
        if found["name"]:
            return str(names.get(found["name"], found[0]))
        try:
            return str(eval(found["expression"], names))
        except Exception:
            return found[0]

    return re.sub(r"\$(?P<name>[A-Za-z_]\w*)|(?<!\$)\{(?P<expression>[^{}]+)\}", fill, command)
