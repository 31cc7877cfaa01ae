"""The default environment's packages, as recipes/src/packages lists them from the lock."""

with open("/usr/lib/rung/packages.txt", encoding="utf-8") as _file:
    _lists = {words[0]: words[1:] for words in map(str.split, _file)}
del _file

OWN_CODE = "/usr/lib/rung"
# Where pip installs, and where Debian does.
SITE = "/usr/local/lib/python3.13/dist-packages"
DEBIAN = "/usr/lib/python3/dist-packages"
FOLDERS = (SITE, DEBIAN)

# The top-level modules of the pure packages whose requirements this interpreter meets.
PURE = _lists["pure"]
# The native packages that this interpreter is linked with, each after those that it requires.
BUILT_IN = _lists["built_in"]
# For each of them: the module that adapts it to this tier, if it needs one.
ADAPTATIONS = {name: f"rung_{name.replace('-', '_')}" for name in BUILT_IN}
# Their top-level modules, each with the name of its release's `.dist-info` folder.
PROVIDED = dict(word.split(":") for word in _lists["provided"])


def modules_of(project: str) -> list[str]:
    """The top-level modules of a native package that this interpreter is linked with."""
    prefix = f"{project.replace('-', '_')}-"
    return [name for name, record in PROVIDED.items() if record.lower().startswith(prefix)]
