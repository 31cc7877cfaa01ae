"""Generates a session's work from a seed: commands, cells and uploads, with climbs and installs."""

import random
from typing import Literal

Kind = Literal["command", "python", "js", "bash", "upload", "download"]
Step = tuple[Kind, str]

STEPS = 60
PACKAGES = ["first", "second"]
FILES = [f"{folder}/{name}" for folder in ("/workspace", "/tmp") for name in ("a", "b", "in/c")]
# `x` and `y` become files, `n` a number, `folder` a folder, and `package` one of PACKAGES.
SHELL = [
    "echo {n} >> {x}",
    "seq {n} > {x}",
    "cat {x}",
    "cat > {x} <<'END'\nline {n} $HOME\nEND",
    "sed -i 's/{n}/<&>/' {x}",
    "cp -p {x} {y}",
    "mv {x} {y}",
    "rm -f {x}",
    "ln -sf /workspace/a {folder}/link; cat {folder}/link",
    "ln -f {x} {folder}/twin; stat -c %h {x}",
    "rm -f {folder}/twin",
    "chmod 6{n:o}0 {x}; stat -c '%a %s %F %U' {x}",
    "touch -d @{n}000 {folder}/dated; stat -c %Y /tmp/dated /workspace/dated",
    "mkdir -p {folder}/in",
    "rm -rf {folder}/in",
    "ls {folder} | sort -r | head -n {n}",
    "grep -c {n} {x} {y}",
    "scratch=$(mktemp); wc -c {x} > $scratch; cat $scratch; rm $scratch; unset scratch",
    "echo {n} >> ~/note; wc -l < ~/note",
    "cat ~/note",
    "python3 -c 'import sys; print(len(open(sys.argv[1]).read()))' {x} 2>&1 | tail -n 1",
    "python3 -c 'import {package}; print({package}.NAME)' 2>&1 | tail -n 1",
    "node -e \"require('fs').appendFileSync('{folder}/b', 'node {n}')\"",
]
SHELL_CLIMBS = ["perl -e 1", "$(echo git) --version", "head -c 0 /proc/version", "sleep 0.7"]
BASH = [
    "count=$((count + {n})); echo $count",
    "list+=('{n} {n}'); echo ${{#list[@]}} \"${{list[@]}}\"",
    "export SHOWN={n}; unset LANG",
    "printenv SHOWN LANG",
    "cd {folder}; echo $PWD $OLDPWD",
    "umask 0{n:o}2; umask",
    "shopt -s nullglob; echo none*",
    "missing_program_{n}",
]
PYTHON = [
    "seen.append({n}); print(seen)",
    "print(read('{x}'))",
    "with open('{folder}/a', 'a') as out: print(len(seen), file=out)",
    "print(sorted(os.listdir('{folder}')))",
    "print(load('{package}'))",
    "print(next(numbers))",
]
PYTHON_START = """import importlib, itertools, os
seen, numbers = [], (2 * n for n in itertools.count())
def read(path): return open(path).read() if os.path.exists(path) else None
def load(name):
    importlib.invalidate_caches()
    try: return importlib.import_module(name).NAME
    except ImportError: return None"""
PYTHON_CLIMB = "getattr(os, 'sys' + 'tem')('perl -e 1')"
JS = ["console.log(total += {n})", "fs.appendFileSync('/workspace/b', `js ${{total}}`)"]
JS_START = "const fs = require('fs'); let total = 0"
INSTALL = (
    "pip install --quiet --no-index --no-compile /workspace/{package}-1-py3-none-any.whl"
    " && echo installed >> {x}"
)
# All that the session has written, as wasm sees it and then as Linux does.
LOOK = (
    "for top in /workspace /tmp; do cd $top; find . -mindepth 1 -printf '%p %y %m %l\\n' | sort;"
    " find . -type f -exec md5sum {} + | sort; done"
)


def steps(seed: int) -> list[Step]:
    chance = random.Random(seed)

    def fill(template: str) -> str:
        x, y = chance.sample(FILES, 2)
        folder = chance.choice(["/workspace", "/tmp"])
        package = chance.choice(PACKAGES)
        return template.format(x=x, y=y, n=chance.randrange(8), folder=folder, package=package)

    def lines(templates: list[str], climbs: list[str], share: float) -> str:
        chosen = [fill(chance.choice(templates)) for _ in range(chance.randint(1, 4))]
        if chance.random() < share:
            chosen.insert(chance.randint(0, len(chosen)), chance.choice(climbs))
        return "\n".join(chosen)

    def step() -> Step:
        weights = {"command": 20, "python": 6, "bash": 6, "js": 2, "upload": 3, "download": 3}
        [kind] = chance.choices(list(weights), list(weights.values()))
        match kind:
            case "command":
                return "command", lines(SHELL, SHELL_CLIMBS, 0.15)
            case "python":
                return "python", lines(PYTHON, [PYTHON_CLIMB], 0.1)
            case "bash":
                return "bash", lines(BASH * 3 + SHELL[:8], [*SHELL_CLIMBS, "f() { :; }"], 0.1)
            case "js":
                return "js", fill(chance.choice(JS))
            case "upload":
                return "upload", chance.choice(FILES)
            case _:
                return "download", chance.choice(FILES)

    work = [step() for _ in range(STEPS)]
    work.insert(chance.randrange(STEPS // 3, STEPS), ("command", fill(INSTALL)))
    start: list[Step] = [
        ("command", "mkdir in /tmp/in"),
        ("python", PYTHON_START),
        ("js", JS_START),
    ]
    return [*start, *work, ("command", LOOK), ("command", f"perl -e 1; {LOOK}")]
