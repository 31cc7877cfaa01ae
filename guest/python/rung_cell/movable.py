"""The packages whose objects and settings a session's climb can copy. Any other needs a replay."""

import sys

# Top-level modules, each after those that it imports. Their state is watched, and is copied.
PACKAGES = """numpy dateutil pytz tzdata PIL lxml yaml cycler kiwisolver contourpy matplotlib
mpl_toolkits pylab et_xmlfile openpyxl xlsxwriter tabulate pandas seaborn""".split()
# What those import for their own ends. A job that names one of these moves by replay.
HELPERS = frozenset(
    """defusedxml fontTools jinja2 markupsafe packaging pyparsing six typing_extensions wcwidth
    xlrd""".split()
)
ALL = HELPERS.union(PACKAGES)


def package_of(module: object) -> str:
    """The first part of a module's name."""
    return module.partition(".")[0] if type(module) is str else ""


def versions(packages: list[str]) -> dict[str, object]:
    """The release of each of those packages whose objects are copied member by member."""
    names = (name for name in packages if name in PACKAGES and name != "numpy")
    return {name: getattr(sys.modules.get(name), "__version__", None) for name in names}


def require_versions(expected: dict[str, object]) -> None:
    """In Linux, where a command may have installed releases whose objects have other members."""
    if (found := versions(list(expected))) != expected:
        raise RuntimeError(f"the session's objects are of {expected}, and Linux has {found}")
