"""What a stack asks of the tier that it is in. linux.py has the VM's answers, and
rung_wasm/stack.py has wasm's."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable


class Tier:
    """The surroundings of a stack."""

    # The one that the stack was loaded in.
    current: Tier
    # How the names begin of the variables that native code reads as it loads, with no record made.
    native_variables: tuple[str, ...] = ("NPY_", "NUMPY_", "FREETYPE_")

    def open_files(self) -> object:
        """Something that differs if an import has left a file open."""
        raise NotImplementedError

    def has_other_packages(self) -> bool:
        """Whether the installed packages may have changed since the stack was loaded."""
        raise NotImplementedError

    def changed_files(self, names: set[str]) -> Iterable[str]:
        """Those of the modules `names` whose files have changed."""
        raise NotImplementedError

    def may_hold(self, entry: str, names: set[str]) -> set[str]:
        """Those of the top-level modules `names` that an entry of `sys.path` may have."""
        raise NotImplementedError

    def import_unstacked(self, names: set[str]) -> set[str]:
        """Imports those of `names` that the tier itself hides, and returns them."""
        return set()

    def run_import(self, names: set[str], show: Callable[[set[str]], None]) -> None:
        """Calls `show`, which does all that importing the modules `names` would."""
        show(names)

    def forget_native(self, names: set[str]) -> None:
        """Gets ready for a real import of the native modules among `names`."""
        raise NotImplementedError
