// copy_file_range by reads and writes, as `cat` and `cp` use it: from and to the files' own offsets.
//
// They word an error of this call differently from one of `write`, so it fails where Linux's does.

#include <config.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static char buffer[256 * 1024];

static ssize_t fail(int error) {
    errno = error;
    return -1;
}

ssize_t copy_file_range(int input, off_t *input_offset, int output, off_t *output_offset, size_t length,
                        unsigned flags) {
    struct stat from;
    struct stat to;
    if (fstat(input, &from) != 0 || fstat(output, &to) != 0) {
        return -1;
    }
    if (!S_ISREG(from.st_mode) || !S_ISREG(to.st_mode)) {
        return fail(EINVAL);
    }
    if (fcntl(output, F_GETFL) & O_APPEND) {
        return fail(EBADF);
    }
    if (from.st_dev != to.st_dev) {
        return fail(EXDEV);
    }

    ssize_t count = read(input, buffer, length < sizeof buffer ? length : sizeof buffer);
    if (count <= 0) {
        return count;
    }
    ssize_t written = write(output, buffer, count);
    if (written < count) {
        int error = errno;
        lseek(input, (written < 0 ? 0 : written) - count, SEEK_CUR);
        errno = error;
    }
    return written;
}
