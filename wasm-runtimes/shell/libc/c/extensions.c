// Small functions of glibc's that musl lacks.

#include <stdlib.h>
#include <string.h>

int rpmatch(const char *answer) {
    switch (answer[0]) {
    case 'y':
    case 'Y':
        return 1;
    case 'n':
    case 'N':
        return 0;
    default:
        return -1;
    }
}

char *canonicalize_file_name(const char *path) {
    return realpath(path, NULL);
}
