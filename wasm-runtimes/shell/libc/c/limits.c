// glibc's answers about the system's limits. Those that no program here asks for climb.

#include <errno.h>
#include <limits.h>
#include <rung.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum { LEAST_ARGUMENT_ROOM = 131072, MOST_ARGUMENT_ROOM = 6 << 20, CLOCK_TICKS = 100 };

static _Noreturn void unknown_limit(void) {
    __rung_climb("a program asks for a limit of the system");
}

// Returns -1 if there is none.
static long soft_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : -1;
}

static long argument_room(void) {
    unsigned long room = (unsigned long)soft_limit(RLIMIT_STACK) / 4;
    if (room < LEAST_ARGUMENT_ROOM) {
        return LEAST_ARGUMENT_ROOM;
    }
    return room < MOST_ARGUMENT_ROOM ? room : MOST_ARGUMENT_ROOM;
}

static long processors(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
}

static long pages(int name) {
    struct sysinfo figures;
    sysinfo(&figures);
    return (name == _SC_PHYS_PAGES ? figures.totalram : figures.freeram) * figures.mem_unit /
           PAGESIZE;
}

long sysconf(int name) {
    switch (name) {
    case _SC_ARG_MAX:
        return argument_room();
    case _SC_CHILD_MAX:
        return soft_limit(RLIMIT_NPROC);
    case _SC_OPEN_MAX:
        return soft_limit(RLIMIT_NOFILE);
    case _SC_NPROCESSORS_CONF:
    case _SC_NPROCESSORS_ONLN:
        return processors();
    case _SC_PHYS_PAGES:
    case _SC_AVPHYS_PAGES:
        return pages(name);
    case _SC_CLK_TCK:
        return CLOCK_TICKS;
    case _SC_PAGESIZE:
        return PAGESIZE;
    case _SC_NGROUPS_MAX:
        return NGROUPS_MAX;
    case _SC_HOST_NAME_MAX:
        return HOST_NAME_MAX;
    case _SC_LOGIN_NAME_MAX:
        return LOGIN_NAME_MAX;
    case _SC_LINE_MAX:
        return LINE_MAX;
    case _SC_RE_DUP_MAX:
        return RE_DUP_MAX;
    case _SC_IOV_MAX:
        return IOV_MAX;
    case _SC_STREAM_MAX:
        return FOPEN_MAX;
    case _SC_GETPW_R_SIZE_MAX:
    case _SC_GETGR_R_SIZE_MAX:
        return 1024;
    case _SC_SYMLOOP_MAX:
    case _SC_TZNAME_MAX:
        return -1;
    case _SC_JOB_CONTROL:
    case _SC_SAVED_IDS:
        return 1;
    case _SC_VERSION:
    case _SC_2_VERSION:
        return _POSIX_VERSION;
    default:
        unknown_limit();
    }
}

long fpathconf(int descriptor, int name) {
    switch (name) {
    case _PC_NAME_MAX:
        return NAME_MAX;
    case _PC_PATH_MAX:
        return PATH_MAX;
    case _PC_PIPE_BUF:
        return PIPE_BUF;
    default:
        unknown_limit();
    }
}

long pathconf(const char *path, int name) {
    if (path[0] == '\0') {
        errno = ENOENT;
        return -1;
    }
    // glibc asks the path's file system, and each of the image's gives the same length.
    if (name == _PC_NAME_MAX && access(path, F_OK) < 0) {
        return -1;
    }
    return fpathconf(-1, name);
}

size_t confstr(int name, char *text, size_t room) {
    if (name != _CS_PATH) {
        unknown_limit();
    }
    return snprintf(text, room, "/bin:/usr/bin") + 1;
}
