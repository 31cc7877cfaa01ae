// Permission bits, owners, locks and a true working directory, which WASI leaves out.

#include <errno.h>
#include <fcntl.h>
#include <hooks.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "host.h"

// The C library's own variable, which holds WASI's numbers.
#undef errno

enum { JOB_USER = 1000, SYSTEM_DEVICE = 1 };

static mode_t mask = 022;

mode_t umask(mode_t next) {
    mode_t previous = mask;
    mask = next & 0777;
    return previous;
}

static int complete(int result, struct stat *status) {
    if (result == 0) {
        // WASI has no type for a pipe.
        status->st_mode |= host_last_mode() | (status->st_mode & S_IFMT ? 0 : S_IFIFO);
        status->st_uid = status->st_gid = status->st_dev == SYSTEM_DEVICE ? 0 : JOB_USER;
        status->st_blksize = 4096;
        status->st_blocks = (status->st_size + 511) / 512;
    }
    return result;
}

int __real_fstat(int fd, struct stat *status);
int __wrap_fstat(int fd, struct stat *status) {
    return complete(__real_fstat(fd, status), status);
}

int __real_fstatat(int folder, const char *path, struct stat *status, int flags);
int __wrap_fstatat(int folder, const char *path, struct stat *status, int flags) {
    return complete(__real_fstatat(folder, path, status, flags), status);
}

int __real_stat(const char *path, struct stat *status);
int __wrap_stat(const char *path, struct stat *status) {
    return complete(__real_stat(path, status), status);
}

int __real_lstat(const char *path, struct stat *status);
int __wrap_lstat(const char *path, struct stat *status) {
    return complete(__real_lstat(path, status), status);
}

static int set_last_mode(mode_t mode) {
    int error = host_set_last_mode(mode);
    if (error != 0) {
        errno = error;
        return -1;
    }
    return 0;
}

int __wrap_fchmod(int fd, mode_t mode) {
    struct stat status;
    return __real_fstat(fd, &status) < 0 ? -1 : set_last_mode(mode);
}

int __wrap_fchmodat(int folder, const char *path, mode_t mode, int flags) {
    struct stat status;
    if (__real_fstatat(folder, path, &status, flags) < 0) {
        return -1;
    }
    if (S_ISLNK(status.st_mode)) {
        rung_climb("a link's mode needs a Linux kernel");
    }
    return set_last_mode(mode);
}

int __wrap_chmod(const char *path, mode_t mode) {
    return __wrap_fchmodat(AT_FDCWD, path, mode, 0);
}

// For a path from the working directory, the C library's openat and mkdirat call open and mkdir,
// and so would come back through these wrappers.
int __real_open(const char *path, int flags, ...);
int __real_openat(int folder, const char *path, int flags, ...);
int __real_mkdir(const char *path, mode_t mode);
int __real_mkdirat(int folder, const char *path, mode_t mode);

static int is_from_cwd(int folder, const char *path) {
    return folder == AT_FDCWD || path[0] == '/';
}

static int open_with_mode(int folder, const char *path, int flags, va_list rest) {
    if (flags & O_CREAT) {
        host_set_creation_mode(va_arg(rest, int) & ~mask);
    }
    return is_from_cwd(folder, path) ? __real_open(path, flags) : __real_openat(folder, path, flags);
}

int __wrap_openat(int folder, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with_mode(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int __wrap_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with_mode(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int __wrap_mkdirat(int folder, const char *path, mode_t mode) {
    host_set_creation_mode(mode & ~mask);
    return is_from_cwd(folder, path) ? __real_mkdir(path, mode) : __real_mkdirat(folder, path, mode);
}

int __wrap_mkdir(const char *path, mode_t mode) {
    return __wrap_mkdirat(AT_FDCWD, path, mode);
}

// The C library keeps the working directory as a path, where Linux holds the folder itself.
static ino_t working_directory;

int __real_chdir(const char *path);
int __wrap_chdir(const char *path) {
    struct stat status;
    char *real = __real_stat(path, &status) < 0 ? NULL : realpath(path, NULL);
    int result = real == NULL ? -1 : __real_chdir(real);
    free(real);
    if (result == 0) {
        working_directory = status.st_ino;
    }
    return result;
}

static void check_working_directory(void) {
    struct stat status;
    if (working_directory && (__real_stat(".", &status) < 0 || status.st_ino != working_directory)) {
        rung_climb("a working directory that was moved or removed needs a Linux kernel");
    }
}

char *__real_getcwd(char *buffer, size_t size);
char *__wrap_getcwd(char *buffer, size_t size) {
    check_working_directory();
    return __real_getcwd(buffer, size);
}

int __real_rename(const char *from, const char *to);
int __wrap_rename(const char *from, const char *to) {
    int result = __real_rename(from, to);
    if (result == 0) {
        check_working_directory();
    }
    return result;
}

// SQLite's fcntl, with its own numbers. No other process can hold a lock.
int rung_fcntl(int fd, int command, ...) {
    enum { GET_LOCK_64 = 5, GET_LOCK_32 = 12, UNLOCKED = 2 };
    if (command == GET_LOCK_64 || command == GET_LOCK_32) {
        va_list rest;
        va_start(rest, command);
        va_arg(rest, struct flock *)->l_type = UNLOCKED;
        va_end(rest);
    }
    return 0;
}
