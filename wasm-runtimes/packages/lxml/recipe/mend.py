"""Makes libxml2 and libxslt, in the folders of those names, answer as on x86-64 Linux.

include/config.h has the functions that they call in place of the C library's.
"""

from pathlib import Path

from edits import apply
from widen import TWINS, widen_files

EDITS = {
    # Neither shows in a job that has one thread and brings no plugin, which would be native code.
    "libxml2/include/libxml/xmlversion.h": [(r"^#define LIBXML_(THREAD|MODULES)_ENABLED", "", 2)],
    "libxslt/libxslt/xsltconfig.h": [(r"^#define WITH_MODULES", "", 1)],
}
FOLDERS = "libxml2 libxml2/include/libxml libxslt/libxslt libxslt/libexslt".split()


def main() -> None:
    apply(".", EDITS)
    files = (path for folder in FOLDERS for path in Path(folder).iterdir())
    widen_files(files, {**TWINS, "strtoul": "strtoull"})


if __name__ == "__main__":
    main()
