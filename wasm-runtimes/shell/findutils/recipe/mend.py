"""Makes find and xargs answer as the image's, or climb."""

from edits import apply
from gnulib import NO_FILE_SYSTEM_TYPE, selinux_climbs

apply(
    "findutils",
    {
        # find would look at the kernel's release, which wasm does not know.
        "find/util.c": [(r"= check_nofollow \(\);", "= true;", 1)],
        "gl/lib/fts.c": [NO_FILE_SYSTEM_TYPE],
        "gl/lib/se-selinux.in.h": selinux_climbs(27),
        # The limit on arguments is sysconf's, as with glibc, and not this old constant.
        "lib/buildcmd.c": [(r"^#if defined NCARGS\b.*", "#if 0", 1)],
        # This call reads /proc, for a check that is nearly always off.
        "xargs/xargs.c": [
            (r"remember_non_cloexec_fds \(\);", r"if (fd_leak_check_is_enabled ()) \g<0>", 1)
        ],
    },
)
