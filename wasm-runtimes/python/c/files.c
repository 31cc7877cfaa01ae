// Permission bits, owners, locks and times before 1970, which WASI leaves out.

#include <errno.h>
#include <fcntl.h>
#include <hooks.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <wasi/api.h>

#include "host.h"

// The C library's own variable, which holds WASI's numbers.
#undef errno

enum { JOB_USER = 1000, SYSTEM_DEVICE = 1, SECOND = 1000000000 };

static mode_t mask = 022;

mode_t umask(mode_t next) {
    mode_t previous = mask;
    mask = next & 0777;
    return previous;
}

// The host gives a time before 1970 as zero, until it is asked again.
static void complete_time(struct timespec *time, uint32_t which) {
    if (time->tv_sec == 0 && time->tv_nsec == 0) {
        int64_t nanoseconds = host_last_time(which);
        time->tv_sec = nanoseconds / SECOND - (nanoseconds % SECOND < 0);
        time->tv_nsec = (nanoseconds % SECOND + SECOND) % SECOND;
    }
}

static int complete(int result, struct stat *status) {
    if (result == 0) {
        // WASI has no type for a pipe.
        status->st_mode |= host_last_mode() | (status->st_mode & S_IFMT ? 0 : S_IFIFO);
        status->st_uid = status->st_gid = status->st_dev == SYSTEM_DEVICE ? 0 : JOB_USER;
        status->st_blksize = 4096;
        status->st_blocks = (status->st_size + 511) / 512;
        complete_time(&status->st_atim, HOST_ACCESSED);
        complete_time(&status->st_mtim, HOST_MODIFIED);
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

static int result_of(int error) {
    if (error != 0) {
        errno = error;
        return -1;
    }
    return 0;
}

int __wrap_fchmod(int fd, mode_t mode) {
    struct stat status;
    return __real_fstat(fd, &status) < 0 ? -1 : result_of(host_set_last_mode(mode));
}

int __wrap_fchmodat(int folder, const char *path, mode_t mode, int flags) {
    struct stat status;
    if (__real_fstatat(folder, path, &status, flags) < 0) {
        return -1;
    }
    if (S_ISLNK(status.st_mode)) {
        rung_climb("a link's mode needs a Linux kernel");
    }
    return result_of(host_set_last_mode(mode));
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

static int64_t nanoseconds_of(struct timespec time) {
    if (time.tv_sec <= INT64_MIN / SECOND || time.tv_sec >= INT64_MAX / SECOND) {
        rung_climb("a file's time so far from 1970 needs a Linux kernel");
    }
    return time.tv_sec * SECOND + time.tv_nsec;
}

// WASI's times are unsigned, so one before 1970 goes to the host another way.
static int needs_host_times(const struct timespec times[2]) {
    return times != NULL && (nanoseconds_of(times[0]) | nanoseconds_of(times[1])) < 0;
}

static int set_last_times(const struct timespec times[2]) {
    return result_of(host_set_last_times(nanoseconds_of(times[0]), nanoseconds_of(times[1])));
}

int __real_futimens(int fd, const struct timespec times[2]);
int __wrap_futimens(int fd, const struct timespec times[2]) {
    struct stat status;
    if (!needs_host_times(times)) {
        return __real_futimens(fd, times);
    }
    return __real_fstat(fd, &status) < 0 ? -1 : set_last_times(times);
}

int __real_utimensat(int folder, const char *path, const struct timespec times[2], int flags);
int __wrap_utimensat(int folder, const char *path, const struct timespec times[2], int flags) {
    struct stat status;
    if (!needs_host_times(times)) {
        return __real_utimensat(folder, path, times, flags);
    }
    return __real_fstatat(folder, path, &status, flags) < 0 ? -1 : set_last_times(times);
}

int __real_truncate(const char *path, off_t length);
int __wrap_truncate(const char *path, off_t length) {
    return length < 0 ? result_of(__WASI_ERRNO_INVAL) : __real_truncate(path, length);
}

off_t __real_lseek(int fd, off_t distance, int whence);
off_t __wrap_lseek(int fd, off_t distance, int whence) {
    enum { TO_DATA = 3, TO_HOLE = 4 };
    if (whence == TO_DATA || whence == TO_HOLE) {
        rung_climb("seeking a file's holes needs a Linux kernel");
    }
    return __real_lseek(fd, distance, whence);
}

int rung_duplicate_folder(int fd) {
    int copy = host_duplicate_folder(fd);
    return copy < 0 ? result_of(-copy) : copy;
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
