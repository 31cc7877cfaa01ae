// Calls on descriptors where musl makes more system calls than glibc, or other ones.

#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "syscall.h"

int fcntl(int descriptor, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    // wasm passes an `int` in four bytes, and no argument in none.
    long argument;
    switch (command) {
    case F_GETFD:
    case F_GETFL:
    case F_GETPIPE_SZ:
        argument = 0;
        break;
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
    case F_SETFD:
    case F_SETFL:
    case F_SETPIPE_SZ:
        argument = va_arg(arguments, int);
        break;
    default:
        argument = va_arg(arguments, long);
    }
    va_end(arguments);
    return syscall(SYS_fcntl, descriptor, command, argument);
}

int isatty(int descriptor) {
    struct termios settings;
    return tcgetattr(descriptor, &settings) == 0;
}

// musl's may fork, which would make Asyncify rewrite each of its callers.
int faccessat(int folder, const char *path, int mode, int flags) {
    return syscall(flags ? SYS_faccessat2 : SYS_faccessat, folder, path, mode, flags);
}
