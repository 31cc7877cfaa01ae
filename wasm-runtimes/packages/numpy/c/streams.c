// A C stream on a descriptor that stays open after it. numpy would `dup` one, which WASI cannot.

#define _GNU_SOURCE
#include <stdio.h>
#include <unistd.h>

static ssize_t read_from(void *descriptor, char *buffer, size_t size) {
    return read((int)descriptor, buffer, size);
}

static ssize_t write_to(void *descriptor, const char *bytes, size_t size) {
    size_t done = 0;
    for (ssize_t count; done < size; done += count) {
        if ((count = write((int)descriptor, bytes + done, size - done)) < 0) {
            return -1;
        }
    }
    return done;
}

static int seek_in(void *descriptor, off_t *offset, int whence) {
    *offset = lseek((int)descriptor, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

FILE *rung_borrow(int descriptor, const char *mode) {
    cookie_io_functions_t functions = {read_from, write_to, seek_in, NULL};
    return fopencookie((void *)descriptor, mode, functions);
}
