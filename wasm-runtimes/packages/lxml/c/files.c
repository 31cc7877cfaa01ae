// An `fopen` that goes through CPython's `open`, which gives a new file its permission bits.

#include <fcntl.h>
#include <stdio.h>

// libxml2 and libxslt open a file only to read it, or to write it anew.
FILE *rung_fopen(const char *path, const char *mode) {
    int flags = mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC;
    int descriptor = open(path, flags, 0666);
    return descriptor < 0 ? NULL : fdopen(descriptor, mode);
}
