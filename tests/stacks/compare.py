"""Runs each case of cases.py in a Python that has a hidden stack and in a plain one, and compares.

It runs in a Linux sandbox. Each Python is rung's own runner, and forks for each case.
"""

import os
import sys

sys.path.insert(0, "/usr/lib/rung")

LIBRARIES = ["numpy", "pandas", "matplotlib", "scipy", "sklearn", "seaborn"]
CASES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "cases.py")
RESULTS = "/tmp/stacks"


def read_cases() -> dict[str, str]:
    """Each case's source, by its title. Words on the command line select among them."""
    with open(CASES) as file:
        _, *parts = file.read().split("\n# %% ")
    cases = dict(part.split("\n", 1) for part in parts)
    return {title: it for title, it in cases.items() if all(w in title for w in sys.argv[1:])}


def request(*records: tuple[str, str]) -> "Request":  # noqa: F821
    from rung_cell.records import Request

    encoded = [(key.encode(), value.encode()) for key, value in records]
    return Request(b"".join(b"%s %d\n%s" % (key, len(value), value) for key, value in encoded))


def serve_cases(kind: str, cases: dict[str, str]) -> None:
    """Exits when all have run. A child returns, so that it ends as a job's Python does."""
    import main
    from rung_cell import generators, runner

    del sys.path[0]
    sys.path[0] = "/usr/lib/rung"
    os.chdir("/")
    runner.prepare()
    main.serve(request(("action", "preload")))
    if kind == "stack":
        main.serve(request(("action", "load_stack"), *(("module", it) for it in LIBRARIES)))
    for number, source in enumerate(cases.values()):
        if os.fork() == 0:
            output = os.open(f"{RESULTS}/{kind}-{number}", os.O_WRONLY | os.O_CREAT)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            os.chdir(f"{RESULTS}/work")
            generators.reseed_job(os.urandom(32))
            job = request(("source", source), ("filename", "<string>"), ("argument", "-c"))
            runner.serve(job, len)
            main.release_variables()
            if kind == "stack":
                note_use(f"{RESULTS}/used-{number}")
            return
        os.wait()
        for name in os.listdir(f"{RESULTS}/work"):
            os.system(f"rm -r '{RESULTS}/work/{name}'")
    os._exit(0)


def note_use(path: str) -> None:
    """Names the libraries that the case got from the stack."""
    from rung_stack import graph

    with open(path, "w") as file:
        file.write(" ".join(it for it in LIBRARIES if sys.modules.get(it) is graph.modules[it]))


def compare(cases: dict[str, str]) -> None:
    import difflib
    from pathlib import Path

    for number, title in enumerate(cases):
        plain, stack, used = (
            Path(f"{RESULTS}/{kind}-{number}").read_text() for kind in ("plain", "stack", "used")
        )
        if plain != stack:
            lines = difflib.unified_diff(plain.splitlines(), stack.splitlines(), n=0, lineterm="")
            print(title, *list(lines)[2:60], sep="\n")
        elif not plain or ("Traceback" in plain) != ("fails" in title):
            print(title, "went wrong in both:", plain)
        elif used != title.partition("[")[2].rstrip("]"):
            print(title, "used", used or "nothing")
    print(len(cases), "cases")


def run() -> None:
    cases = read_cases()
    os.makedirs(f"{RESULTS}/work")
    for kind in "plain", "stack":
        if os.fork() == 0:
            serve_cases(kind, cases)
            return
        os.wait()
    compare(cases)


run()
