"""Ports musl's sources to wasm, and makes them answer as glibc does where a short edit can."""

from edits import apply

RESERVED_SIGNALS = (r"32U < 3", "32U < 2", 1)
NO_DAEMON = (r"if \(!\*res && \(rv == 0 .*\{", "if (0) {", 1)
END_OF_OPTIONS = (r'"-c", ', '"-c", "--", ', 1)
ROUNDINGS = ["ceil", "floor", "modf", "rint", "round", "trunc"]
RARE_FORMAT = '__rung_climb("a program prints with a rare format");'

apply(
    "musl/src",
    {
        # A process has one thread.
        "include/errno.h": [(r"^#(undef|define) errno.*$", "", 2)],
        "internal/stdio_impl.h": [(r"\(\(f\)->lock>=0 .*: 0\)", "0", 2)],
        "internal/locale_impl.h": [(r"^#(undef|define) MB_CUR_MAX.*$", "", 2)],
        "exit/exit.c": [(r"^\t__libc_exit_fini\(\);$", "", 1)],
        "signal/sigaddset.c": [RESERVED_SIGNALS],
        "signal/sigdelset.c": [RESERVED_SIGNALS],
        "signal/sigfillset.c": [(r"0xfffffffc7", "0xfffffffe7", 1)],
        "signal/block.c": [(r"0xfffffffc7", "0xfffffffe7", 2)],
        # Fewer system calls.
        "dirent/__dirent.h": [(r"\[2048\]", "[32768]", 1)],
        "fcntl/open.c": [(r"fd>=0 && .*\)$", "0)", 1)],
        # There is no daemon that caches users and groups.
        "passwd/getpw_a.c": [NO_DAEMON],
        "passwd/getgr_a.c": [NO_DAEMON],
        "passwd/getgrouplist.c": [
            (r"^\tf = __nscd_query.*\n.*$", "resp[INITGRFOUND] = 0;", 1),
            (r"^\tfclose\(f\);$", "", 1),
        ],
        # A variable's name may be empty.
        "env/putenv.c": [(r"!l \|\| ", "", 1)],
        "process/system.c": [END_OF_OPTIONS],
        "stdio/popen.c": [END_OF_OPTIONS],
        # What was read ahead from a pipe belongs to the old file.
        "stdio/freopen.c": [(r"^\tfflush\(f\);$", r"\g<0> f->rpos = f->rend;", 1)],
        "stdio/vfprintf.c": [
            (r"\A", "#include <rung.h>\n", 1),
            # glibc prints a conversion that it does not know, and has other digits for `%a`.
            (r"^inval:$", f"inval: {RARE_FORMAT}", 1),
            (r"\(t\|32\)=='a'\) \{", rf"\g<0> {RARE_FORMAT}", 1),
            (r"case 'p':$", rf"\g<0> {RARE_FORMAT}", 1),
            # The compiler would work this out with all of a quad's bits.
            (r"long double round = 2/", r"volatile \g<0>", 1),
            (r'"\(null\)"', r'(unsigned)p < 6 ? "" : \g<0>', 1),
            (r"mb\[4\]", "mb[MB_LEN_MAX]", 1),
            # What an unbuffered stream writes at once.
            (r"internal_buf\[80\], \*saved_buf = 0", "internal_buf[128], *saved_buf = 0", 1),
            (r"if \(!f->buf_size\) \{", r"\g<0> if (!f->buf) __towrite(f);", 1),
        ],
        # From 2 to the 63 on, a `long double` has no fraction.
        **{f"math/{name}l.c": [(r"LDBL_MANT_DIG-1", "63", 1)] for name in ROUNDINGS},
        "internal/floatscan.c": [
            (r"errno = EINVAL;", "", 3),
            (r"return NAN;", "return copysignl(NAN, sign);", 4),
        ],
    },
)
