// The working directory, which the host holds as Linux does: the folder itself, and not its path.
//
// The C library would join each path to the directory's and tidy the result, so that "" named the
// directory and `rmdir(".")` removed it. These functions take the place of its own.

#include <errno.h>
#include <fcntl.h>
#include <hooks.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>

#include "host.h"

// The C library's own variable, which holds WASI's numbers.
#undef errno

// Past the descriptors that a program can have. src/host/descriptors.rs has the same.
enum { WORKING_FD = 1024 };

static char workspace[] = "/workspace";
// The directory's path when it was entered, or NULL if that is not known.
static char *entered_at = workspace;
// Whether this host has been told of the directory. One that wakes a snapshot has not.
static int is_entered;

void rung_forget_directory(void) {
    is_entered = 0;
}

static int enter(const char *path) {
    int error = host_change_directory(path, strlen(path));
    if (error != 0) {
        errno = error;
        return -1;
    }
    is_entered = 1;
    return 0;
}

static int enter_if_needed(void) {
    return is_entered ? 0 : enter(entered_at ? entered_at : workspace);
}

// Every call that takes a path starts here. The host gets the path as the program wrote it.
int __wasilibc_find_relpath_alloc(const char *path, const char **prefix, char **relative,
                                  size_t *size, int can_reallocate) {
    *prefix = "";
    *relative = (char *)path;
    return path[0] != '/' && enter_if_needed() < 0 ? -1 : WORKING_FD;
}

// Whether `entered_at` still leads to the directory.
static int is_in_place(void) {
    struct stat held, named;
    if (entered_at == workspace) {
        return 1;
    }
    return entered_at && enter_if_needed() == 0 && fstat(WORKING_FD, &held) == 0 &&
           lstat(entered_at, &named) == 0 && held.st_ino == named.st_ino;
}

int chdir(const char *path) {
    if (path[0] != '/' && enter_if_needed() < 0) {
        return -1;
    }
    char *real = path[0] == '/' || is_in_place() ? realpath(path, NULL) : NULL;
    if (enter(path) < 0) {
        free(real);
        return -1;
    }
    if (entered_at != workspace) {
        free(entered_at);
    }
    entered_at = real;
    return 0;
}

char *getcwd(char *buffer, size_t size) {
    if (!is_in_place()) {
        struct stat held;
        if (fstat(WORKING_FD, &held) == 0 && held.st_nlink > 0) {
            rung_climb("the path of a working directory that was moved needs a Linux kernel");
        }
        errno = __WASI_ERRNO_NOENT;
        return NULL;
    }
    if (buffer == NULL) {
        return strdup(entered_at);
    }
    if (strlen(entered_at) >= size) {
        errno = __WASI_ERRNO_RANGE;
        return NULL;
    }
    return strcpy(buffer, entered_at);
}
