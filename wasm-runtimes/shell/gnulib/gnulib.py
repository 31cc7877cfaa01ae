"""Edits that several of the packages with gnulib share."""

from edits import Edit

# Declares __rung_climb in a file that has no other use for <rung.h>.
CLIMBS: Edit = (r"\A", "_Noreturn void __rung_climb(const char *);\n", 1)

# An overflow of the stack traps, and so climbs. gnulib's handler would read /proc at each start.
NO_STACK_HANDLER: Edit = (r"^ *c_stack_action \(\w+\);", "", 1)
# For the handler's own file, which knows only real processors.
EMPTIED: Edit = (r"(?s)\A.+", "", 1)

# fts asks for a file system's type only to choose between ways that give the same entries.
NO_FILE_SYSTEM_TYPE: Edit = (r"&& HAVE_FSTATFS\b", "&& 0", 1)


def climb(what: str) -> str:
    """Returns a C statement that runs the command in Linux instead."""
    return f'__rung_climb("{what} needs Linux");'


def climb_at(label: str, what: str) -> Edit:
    """Returns the edit that makes a `case` of a `switch` climb."""
    return (rf"^\s*case {label}:", rf"\g<0> {climb(what)}", 1)


def selinux_climbs(functions: int) -> list[Edit]:
    """Returns the edits of gnulib's stand-in for libselinux.

    SELinux is off in the image too, but there the error of a request for a label varies by mount.
    """
    return [CLIMBS, (r"errno = ENOTSUP;", climb("SELinux"), functions)]


def without_jumps(setjmp_count: int) -> list[Edit]:
    """Returns the edits that make a failed strcoll climb, since longjmp slows a whole module."""
    return [
        CLIMBS,
        (r"\bsetjmp \(failed_\w+\)", "0", setjmp_count),
        (r"\blongjmp \(failed_\w+, 1\);", climb("this order of names"), 1),
    ]
