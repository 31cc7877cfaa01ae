"""Makes coreutils answer as the image's, or climb where its libraries or processor decide."""

from edits import apply
from gnulib import CLIMBS, NO_FILE_SYSTEM_TYPE, climb, climb_at, selinux_climbs, without_jumps

# The ways of copying and the processor's features show in what --debug prints.
COPY_DEBUG = [CLIMBS, climb_at("DEBUG_OPTION", "--debug")]
PROCESSOR_DEBUG = [CLIMBS, climb_at("DEBUG_PROGRAM_OPTION", "--debug")]

apply(
    "coreutils",
    {
        # No file that wasm sees has an access list, so `ls -l` need not ask.
        "lib/acl.h": [(r"\bHAVE_LISTXATTR\b", "0", 2)],
        "lib/file-has-acl.c": [(r"\bHAVE_LISTXATTR\b", "0", 1)],
        "lib/fts.c": [NO_FILE_SYSTEM_TYPE],
        "lib/se-selinux.in.h": selinux_climbs(27),
        "lib/fadvise.c": [(r"^#if HAVE_POSIX_FADVISE", "#if 0", 1)],
        "src/cp.c": [
            *COPY_DEBUG,
            (r"if \(x.require_preserve_xattr\)", rf"\g<0> {climb('--preserve=xattr')} if (0)", 1),
        ],
        "src/digest.c": PROCESSOR_DEBUG,
        "src/install.c": COPY_DEBUG,
        "src/ls.c": without_jumps(1),
        "src/mv.c": COPY_DEBUG,
        # These types are laid out differently here, or are missing.
        "src/od.c": [
            CLIMBS,
            (
                r"^ *if \(size > MAX_FP_TYPE_SIZE|^ *size_spec = fp_type_size\[size\];",
                rf"if (size == 2 || size == 16) {climb('this type of float')}\n\g<0>",
                2,
            ),
        ],
        "src/printf.c": [
            CLIMBS,
            (r"^#if \(__GLIBC__ == 2.*", "#if 1", 1),
            climb_at("'I'", "the flag I"),
        ],
        # Direct I/O changes nothing that a job can see.
        "src/shred.c": [(r"if \(O_DIRECT\)", "if (0)", 1)],
        # All of a buffer counts as used memory here. Longer input is merged from files in /tmp.
        "src/sort.c": [
            (r"size_bound = default_sort_size \(\);", "size_bound = 64 << 20;", 1),
            (r"num_processors \(\w+\)", "1", 1),
            (r"MIN \(nthreads, nthreads_max\)", "1", 1),
        ],
        "src/stat.c": [(r"^#if HAVE_SELINUX_SELINUX_H", "#if 1", 1)],
        "src/wc.c": PROCESSOR_DEBUG,
    },
)
