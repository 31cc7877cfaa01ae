"""The options and variables of `python3`. One that is not modelled climbs."""

from __future__ import annotations

import os

from rung_wasm.climbing import climb

NEED = "Linux's Python"
LOCALE = "C.UTF-8"
# The options that take no value, and the variables that do the same.
SWITCHES = "BEIPSVqsu"
SWITCH_VARIABLES = {
    "PYTHONDONTWRITEBYTECODE": "B",
    "PYTHONNOUSERSITE": "s",
    "PYTHONUNBUFFERED": "u",
}
# The other variables that are modelled, or that only an interactive Python reads, or none does.
KNOWN_VARIABLES = """PYTHON PYTHONIOENCODING PYTHONPATH PYTHONSAFEPATH PYTHONSTARTUP PYTHONWARNINGS
PYTHON_BASIC_REPL PYTHON_HISTORY PYTHON_VERSION""".split()
# The snapshot's strings are hashed with the seed 1, which any random one may happen to be.
HASH_SEEDS = ("1", "random")


class CommandLine:
    """What `python3` has been asked to do."""

    def __init__(self, words: list[str]) -> None:
        # Each option without a value, as often as it was given.
        self.switches = ""
        self.warnings: list[str] = []
        self.has_fault_handler = False
        # One of `-c`, `-m`, `file` and `stdin`, and the text, module or file that goes with it.
        self.mode, self.subject = "stdin", ""
        self.argv = self._parse(words[1:]) or [""]
        if "I" in self.switches:
            self.switches += "EPs"
        self.variables = _python_variables("E" in self.switches)
        for name, switch in SWITCH_VARIABLES.items():
            self.switches += switch * _is_on(self.variables.get(name, "0"))
        self.switches += "P" * ("PYTHONSAFEPATH" in self.variables)
        listed = [it for it in self.variables.get("PYTHONWARNINGS", "").split(",") if it]
        self.warnings = list(dict.fromkeys(listed + self.warnings))

    def _parse(self, words: list[str]) -> list[str]:
        """Returns `sys.argv`."""
        while words and words[0].startswith("-") and words[0] != "-":
            word = words.pop(0)
            if word == "--":
                break
            letters = "V" if word == "--version" else word[1:]
            rest = letters.lstrip(SWITCHES)
            self.switches += letters.removesuffix(rest)
            if not rest:
                continue
            if rest[0] not in "cmWX" or not (rest[1:] or words):
                climb(f"python3 {word}", NEED)
            value = rest[1:] or words.pop(0)
            if rest[0] == "W":
                self.warnings.append(value)
                continue
            if rest[0] == "X":
                if value != "faulthandler":
                    climb(f"python3 -X {value}", NEED)
                self.has_fault_handler = True
                continue
            self.mode, self.subject = f"-{rest[0]}", value
            return [self.mode, *words]
        if words and words[0] != "-":
            self.mode, self.subject = "file", words[0]
        return words


def _is_on(value: str) -> bool:
    if value not in ("0", "1") and not value.isalpha():
        climb(f"the value {value!r} in a variable of Python's", NEED)
    return value != "0"


def _python_variables(is_ignored: bool) -> dict[str, str]:
    """Those that are set to something, and that Python heeds."""
    found = {}
    has_locale = False
    for name, value in os.environ.items():
        if not value and name != "TZ":
            continue
        if name == "LANG" or name.startswith("LC_"):
            has_locale |= name in ("LANG", "LC_ALL", "LC_CTYPE")
            is_modelled = value == LOCALE
        elif name == "PYTHONHASHSEED":
            is_modelled = is_ignored or value in HASH_SEEDS
        elif name.startswith("PYTHON"):
            is_modelled = name in SWITCH_VARIABLES or name in KNOWN_VARIABLES
            found[name] = value
        elif name == "TZ":
            is_modelled = value == "UTC"
        else:
            is_modelled = not name.startswith(("_PYTHON", "__PYVENV", "LD_"))
        if not is_modelled:
            climb(f"python3 with {name}={value}", NEED)
    if not has_locale:
        climb("python3 in the C locale", NEED)
    return {} if is_ignored else found
