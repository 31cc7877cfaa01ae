"""Gives musl's public headers glibc's limits, and declares what this library adds."""

from edits import Edit, apply


def value(name: str, text: object) -> Edit:
    """Returns the edit that gives a macro another value."""
    return (rf"^(#define\s+{name})\s.*$", rf"\1 {text}", 1)


def without(*names: str) -> Edit:
    """Returns the edit that removes macros."""
    return (rf"^#define\s+({'|'.join(names)})\s.*\n", "", len(names))


def after(declaration: str, text: str) -> Edit:
    """Returns the edit that adds lines after the one that declares a function."""
    return (rf"^.*\b{declaration} ?\(.*;$", r"\g<0>\n" + text.replace("\\", r"\\"), 1)


# wasm lays variable arguments out by their types, so each must already be a `long`.
SYSCALL = """\
#ifndef __RUNG_LIBC
long __rung_checked_syscall(long, long, long, long, long, long, long);
#define __syscall_of_longs(n, a, b, c, d, e, f, ...) \\
    __rung_checked_syscall(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define syscall(...) __syscall_of_longs(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#endif"""

apply(
    "musl",
    {
        "arch/generic/bits/fcntl.h": [value("O_LARGEFILE", 0)],
        # `long double` is stored in 128 bits, where only these spellings give x87's numbers.
        "arch/wasm64/bits/float.h": [
            value("LDBL_TRUE_MIN", "0x1p-16445L"),
            value("LDBL_MIN", "0x1p-16382L"),
            value("LDBL_MAX", "0x1.fffffffffffffffep16383L"),
            value("LDBL_EPSILON", "0x1p-63L"),
        ],
        "include/errno.h": [value("errno", r"__rung_errno\nextern int __rung_errno;")],
        "include/fcntl.h": [without("O_SEARCH", "O_EXEC", "O_TTY_INIT"), value("O_ACCMODE", "03")],
        "include/fnmatch.h": [value("FNM_CASEFOLD", r"0x10\n#define FNM_EXTMATCH 0x20")],
        "include/langinfo.h": [value("ERA_T_FMT", r"0x20031\n#define _DATE_FMT 0x2006C")],
        "include/limits.h": [
            without("ARG_MAX", "SYMLOOP_MAX", "TZNAME_MAX"),
            value("CHARCLASS_NAME_MAX", 2048),
            value("HOST_NAME_MAX", 64),
            value("LINE_MAX", 2048),
            value("MB_LEN_MAX", 16),
            value("NGROUPS_MAX", 65536),
            value("RE_DUP_MAX", "(0x7fff)"),
        ],
        "include/math.h": [after("significand", "double gamma(double);")],
        "include/paths.h": [
            value("_PATH_DEFPATH", '"/usr/bin:/bin"'),
            value("_PATH_STDPATH", '"/usr/bin:/bin:/usr/sbin:/sbin"'),
            value("_PATH_UTMP", '"/var/run/utmp"'),
            value("_PATH_WTMP", '"/var/log/wtmp"'),
        ],
        "include/stdio.h": [
            value("BUFSIZ", 8192),
            value("FOPEN_MAX", 16),
            value("TMP_MAX", 238328),
            after("putchar_unlocked", "#include <bits/stdio_inline.h>"),
        ],
        "include/stdlib.h": [
            value("MB_CUR_MAX", r"(+__rung_mb_cur_max)\nextern size_t __rung_mb_cur_max;"),
            after("clearenv", "int rpmatch(const char *);"),
            after("ptsname_r", "char *canonicalize_file_name(const char *);"),
        ],
        "include/string.h": [after("memrchr", "void *rawmemchr(const void *, int);")],
        "include/unistd.h": [after("syscall", SYSCALL)],
    },
)
