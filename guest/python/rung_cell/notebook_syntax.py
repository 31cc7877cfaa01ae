"""Tells which cells need IPython, without loading it.

A cell that is taken for one by mistake only runs more slowly, so these tests are rough.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# IPython's line magics and aliases, which need no `%` in a cell of one line.
AUTOMAGICS = frozenset(
    """alias alias_magic autoawait autocall automagic bookmark cat cd code_wrap colors conda config
    cp debug dhist dirs doctest_mode ed edit env gui hist history killbgscripts ldir lf lk ll load
    load_ext loadpy logoff logon logstart logstate logstop ls lsmagic lx macro magic mamba
    matplotlib micromamba mkdir mv notebook page pastebin pdb pdef pdoc pfile pinfo pinfo2 pip popd
    pprint precision prun psearch psource pushd pwd pycat pylab quickref recall rehashx reload_ext
    rep rerun reset reset_selective rm rmdir run save sc set_env store sx system tb time timeit
    unalias unload_ext uv who who_ls whos xdel xmode""".split()
)
# What IPython puts in the namespace, beside `_3` and `_i3` for each cell.
SHELL_NAMES = frozenset("get_ipython In Out _ih _oh _dh _i _ii _iii __ ___".split())
ESCAPES = ("%", "!", "?", ">>> ", "In [")


def is_in(text: str) -> bool:
    """Whether a cell that is not valid Python looks as if IPython could read it."""
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and lines[0].startswith((" ", "\t", ",", ";", "/")):
        return True
    for line in map(str.strip, lines):
        value = line.partition("=")[2].lstrip()
        if line.startswith(ESCAPES) or line.endswith("?") or value.startswith(("%", "!")):
            return True
    return False


def is_automagic(text: str, namespace: dict[str, Any]) -> bool:
    """Whether a cell is a magic without its `%`, as `pip install six` is."""
    word, _, rest = text.strip().partition(" ")
    if word not in AUTOMAGICS or word in namespace or "\n" in rest:
        return False
    return not rest.lstrip().startswith(("=", ",", ":"))


def uses_shell_names(text: str, codes: list[CodeType], namespace: dict[str, Any]) -> bool:
    """Whether a cell reads a name that only IPython defines, or may set up the shell's class."""
    if "_" not in text and "In" not in text and "Out" not in text:
        return False
    if any("InteractiveShell" in code.co_names for code in codes):
        return True
    found = [code for top in codes for code in _codes_with_shell_names(top)]
    if not found:
        return False
    import dis

    read, written = set(), set(namespace)
    for code in found:
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
                read.add(instruction.argval)
            elif instruction.opname in ("STORE_NAME", "STORE_GLOBAL"):
                written.add(instruction.argval)
    return any(map(_is_shell_name, read - written))


def _codes_with_shell_names(code: CodeType) -> list[CodeType]:
    found = []
    for name in code.co_names:
        if name[0] in "_gIO" and _is_shell_name(name):
            found = [code]
    for constant in code.co_consts:
        if type(constant) is type(code):
            found += _codes_with_shell_names(constant)
    return found


def _is_shell_name(name: str) -> bool:
    return name in SHELL_NAMES or (name[0] == "_" and name[1:].removeprefix("i").isdigit())
