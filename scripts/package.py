"""Makes the release archive and the wheel: `package.py RUNG FOLDER`. `make dist` runs it.

Both hold one tree, with `bin` and `share`. rung looks for its runtimes in `share/rung`. A third
file has the source of the shell's programs, which the GPL requires to be published beside them.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = "x86_64-unknown-linux-gnu"
PLATFORMS = "manylinux_2_17_x86_64.musllinux_1_2_x86_64"
# An older processor than the builder's compiles its own native code from these.
ENGINES = ("cpython", "quickjs", "shell_modules")
PACKAGES = ("environment", "system_base")
INTERPRETERS = ("python", "javascript", "packages", "shell")
# The entries whose `licenses` have the terms of what is built into the interpreters and the shell.
LICENSED = (*ENGINES, "system_base", "wasm_link")
# Debian's copyright files point to these in /usr/share/common-licenses.
COMMON_LICENSES = ("Apache-2.0", "GFDL-1.3", "GPL-2", "GPL-3", "LGPL-2.1", "LGPL-3")
# The scripts that build the shell's programs, which are part of their source.
SHELL_RECIPES = ("wasm-runtimes/shell", "wasm-runtimes/recipes")
COMPLETIONS = {
    "bash": "bash-completion/completions/rung",
    "fish": "fish/vendor_completions.d/rung.fish",
    "zsh": "zsh/site-functions/_rung",
}
NOTICES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_runtimes(rung: Path, share: Path) -> None:
    run(rung, "setup", "--tier=wasm", "--data-pack")
    run(rung, "cache", "prune", "--all")
    cache = json.loads(run(rung, "cache", "--json"))
    names = {entry["kind"]: entry["name"] for entry in cache["entries"]}
    (share / "rung").mkdir(parents=True)
    for kind in ENGINES + PACKAGES + INTERPRETERS:
        run(rung, "cache", "export", share / f"rung/{names[kind]}.tar.gz", names[kind])
    for kind in LICENSED:
        terms = Path(cache["folder"], "entries", names[kind], "licenses")
        shutil.copytree(terms, share / "doc/rung/licenses", dirs_exist_ok=True)
    add_package_licenses(
        Path(cache["folder"], "entries", names["pure"]), share / "doc/rung/licenses"
    )


def add_package_licenses(installed: Path, folder: Path) -> None:
    """Those of the Python packages that wasm has."""
    sections = []
    for info in sorted(installed.glob("usr/local/lib/*/dist-packages/*.dist-info")):
        files = [it for it in sorted(info.rglob("*")) if it.is_file()]
        files = [
            it for it in files if "licenses" in it.parts or it.name.upper().startswith(NOTICES)
        ]
        texts = [it.read_text(errors="replace") for it in files or [info / "METADATA"]]
        sections.append("\n\n".join([f"== {info.stem} ==", *texts]))
    write(folder / "python-packages", "\n\n".join(sections))


def add_program_licenses(folder: Path) -> None:
    """Those of the crates, and of the two libraries that are linked in."""
    used = run("cargo", "tree", "--locked", "--workspace", "-e=normal", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in used.splitlines()}
    metadata = run("cargo", "metadata", "--format-version=1", f"--filter-platform={TARGET}")
    sections = []
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            files = sorted(Path(crate["manifest_path"]).parent.iterdir())
            files = [it for it in files if it.is_file() and it.name.upper().startswith(NOTICES)]
            heading = f"== {crate['name']} {crate['version']}: {crate['license']} =="
            texts = [it.read_text(errors="replace") for it in files]
            sections.append("\n\n".join([heading, *crate["authors"], *texts]))
    write(folder / "crates", "\n\n".join(sections))
    shutil.copy("/usr/share/doc/libc6/copyright", folder / "glibc")
    for name in COMMON_LICENSES:
        shutil.copy(f"/usr/share/common-licenses/{name}", folder)


def make_shell_sources(rung: Path, tree: Path) -> None:
    """Debian's source packages that the shell was built from, and rung's build scripts."""
    cache = json.loads(run(rung, "cache", "--json"))
    for entry in cache["entries"]:
        sources = Path(cache["folder"], "entries", entry["name"], "sources")
        if entry["kind"].startswith("shell_") and sources.is_dir():
            shutil.copytree(sources, tree / "debian", dirs_exist_ok=True)
    if not any((tree / "debian").glob("bash_*.dsc")):
        sys.exit("the cache has the shell without its sources; delete it, and run this again")
    for name in SHELL_RECIPES:
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("docs/shell-build.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)


def make_tree(program: Path, tree: Path, sources: str) -> None:
    share, docs = tree / "share", tree / "share/doc/rung"
    add_runtimes(program, share)
    notice = (ROOT / "scripts/shell-sources.txt").read_text()
    write(docs / "licenses/shell-sources", notice.format(archive=f"{sources}.tar.gz"))
    add_program_licenses(docs / "licenses")
    for name in ("README.md", "CHANGELOG.md", "SECURITY.md", "ARCHITECTURE.md", "LICENSE"):
        shutil.copy(ROOT / name, docs)
    for name in ("docs", "deploy", "examples"):
        shutil.copytree(ROOT / name, docs / name, ignore=shutil.ignore_patterns("__pycache__"))
    for shell, path in COMPLETIONS.items():
        write(share / path, run(program, "completions", shell))
    run(program, "man", share / "man/man1")
    (tree / "bin").mkdir()
    shutil.copy(program, tree / "bin/rung")


def make_wheel(tree: Path, work: Path, out: Path) -> str:
    wheel = (sys.executable, "-m", "wheel")
    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", work, ROOT / "sdk/python")
    (plain,) = work.glob("*.whl")
    run(*wheel, "unpack", "--dest", work / "wheel", plain)
    (unpacked,) = (work / "wheel").iterdir()
    shutil.copytree(tree / "bin", unpacked / f"{unpacked.name}.data/scripts")
    shutil.copytree(tree / "share", unpacked / f"{unpacked.name}.data/data/share")
    run(*wheel, "pack", "--dest-dir", out, unpacked)
    return run(*wheel, "tags", "--remove", f"--platform-tag={PLATFORMS}", out / plain.name).strip()


def make_archive(tree: Path, out: Path) -> Path:
    archive = out / f"{tree.name}.tar.gz"
    owners = ("--owner=0", "--group=0", "--mode=go=rX")
    run("tar", *owners, "-C", tree.parent, "-czf", archive, tree.name)
    return archive


def main(program: Path, out: Path) -> None:
    os.environ["RUNG_HOME"] = str(out / "cache")
    version = run(program, "--version").split()[1]
    with tempfile.TemporaryDirectory(dir=out) as folder:
        work = Path(folder)
        tree = work / f"rung-{version}-x86_64-linux"
        sources = work / f"rung-{version}-shell-sources"
        make_tree(program, tree, sources.name)
        make_shell_sources(program, sources)
        print(make_archive(tree, out))
        print(make_archive(sources, out))
        print(out / make_wheel(tree, work, out))


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
