"""Prints an errno.h that gives C code Linux's error numbers and messages.

Programs print and compare these numbers, and WASI's are different. The C library goes on setting
its own variable; each use of `errno` first moves a pending value over. Runs on Linux's CPython,
which knows the numbers. The argument is the WASI header that lists the names.
"""

import errno
import json
import os
import re
import sys
from pathlib import Path

HEAD = """#pragma once
#include_next <errno.h>
#include <string.h>
#ifdef __cplusplus
extern "C" {
#endif
int *rung_errno(void);
char *rung_strerror(int number);
#ifdef __cplusplus
}
#endif
#undef errno
#define errno (*rung_errno())
#define strerror rung_strerror"""


def main() -> None:
    wasi = re.findall(r"#define (E\w+) (__WASI_ERRNO_\w+)", Path(sys.argv[1]).read_text())
    linux = {name: getattr(errno, name) for name in dir(errno) if name.startswith("E")}
    print(HEAD)
    for name, number in linux.items():
        print(f"#undef {name}\n#define {name} {number}")
    print("#undef ENOTCAPABLE")
    numbers = (f"[{symbol}] = {linux.get(name, errno.EACCES)}" for name, symbol in wasi)
    print("#define RUNG_LINUX_NUMBERS", ", ".join(numbers))
    messages = (json.dumps(os.strerror(number)) for number in range(max(linux.values()) + 1))
    print("#define RUNG_LINUX_MESSAGES", ", ".join(messages))


if __name__ == "__main__":
    main()
