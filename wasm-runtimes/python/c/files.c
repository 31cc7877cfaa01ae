// Permission bits and owners, which WASI leaves out.

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "host.h"

enum { JOB_USER = 1000, WORKSPACE_DEVICE = 2 };

static mode_t mask = 022;

mode_t umask(mode_t next) {
    mode_t previous = mask;
    mask = next & 0777;
    return previous;
}

static int complete(int result, struct stat *status) {
    if (result == 0) {
        status->st_mode |= host_last_mode();
        status->st_uid = status->st_gid = status->st_dev == WORKSPACE_DEVICE ? JOB_USER : 0;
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
    return __real_fstatat(folder, path, &status, flags) < 0 ? -1 : set_last_mode(mode);
}

int __wrap_chmod(const char *path, mode_t mode) {
    return __wrap_fchmodat(AT_FDCWD, path, mode, 0);
}

static void prepare_creation(int flags, va_list rest) {
    if (flags & O_CREAT) {
        host_set_creation_mode(va_arg(rest, int) & ~mask);
    }
}

int __real_openat(int folder, const char *path, int flags, ...);
int __wrap_openat(int folder, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    prepare_creation(flags, rest);
    va_end(rest);
    return __real_openat(folder, path, flags);
}

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    prepare_creation(flags, rest);
    va_end(rest);
    return __real_open(path, flags);
}

int __real_mkdirat(int folder, const char *path, mode_t mode);
int __wrap_mkdirat(int folder, const char *path, mode_t mode) {
    host_set_creation_mode(mode & ~mask);
    return __real_mkdirat(folder, path, mode);
}

int __wrap_mkdir(const char *path, mode_t mode) {
    return __wrap_mkdirat(AT_FDCWD, path, mode);
}
