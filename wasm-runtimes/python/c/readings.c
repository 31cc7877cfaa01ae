// The clock readings, entropy and sleeps that a program asks for by name. The host records them.

#include <Python.h>
#include <hooks.h>

#include "host.h"

int rung_wall(long long *nanoseconds) {
    *nanoseconds = host_read_clock(HOST_WALL);
    return 0;
}

int rung_monotonic(long long *nanoseconds) {
    *nanoseconds = host_read_clock(HOST_MONOTONIC);
    return 0;
}

long long rung_seconds(void) {
    return host_read_clock(HOST_WALL) / 1000000000;
}

int rung_entropy(void *buffer, long size) {
    host_read_entropy(buffer, size);
    return 0;
}

int rung_sleep(long long nanoseconds) {
    if (rung_wait(nanoseconds) < 0) {
        return -1;
    }
    host_note_sleep();
    return 0;
}
