// Opening, flushing and closing streams, as glibc does. buffers.c moves their bytes.

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "buffers.h"

#undef stdin
#undef stdout
#undef stderr

// A size of 0 would mean that the stream is unbuffered.
#define STREAM(descriptor, its_flags, size) \
    { \
        .fd = descriptor, \
        .flags = its_flags, \
        .buf_size = size, \
        .lbf = EOF, \
        .lock = -1, \
        .read = __stdio_read, \
        .write = __stdio_write, \
        .seek = __stdio_seek, \
        .close = __stdio_close, \
    }

FILE __stdin_FILE = STREAM(STDIN_FILENO, F_PERM | F_NOWR, BUFSIZ);
FILE __stdout_FILE = STREAM(STDOUT_FILENO, F_PERM | F_NORD, BUFSIZ);
FILE __stderr_FILE = STREAM(STDERR_FILENO, F_PERM | F_NORD, 0);
FILE *const stdin = &__stdin_FILE;
FILE *const stdout = &__stdout_FILE;
FILE *const stderr = &__stderr_FILE;

static int is_valid(const char *mode) {
    if (mode[0] == 'r' || mode[0] == 'w' || mode[0] == 'a') {
        return 1;
    }
    errno = EINVAL;
    return 0;
}

static FILE *new_stream(int descriptor, int open_flags) {
    int access = open_flags & O_ACCMODE;
    unsigned flags = access == O_RDONLY ? F_NOWR : access == O_WRONLY ? F_NORD : 0;
    if (open_flags & O_APPEND) {
        flags |= F_APP;
        if (access == O_WRONLY) {
            __syscall(SYS_lseek, descriptor, 0, SEEK_END);
        }
    }
    FILE *file = malloc(sizeof *file);
    *file = (FILE)STREAM(descriptor, flags, BUFSIZ);
    return __ofl_add(file);
}

FILE *fopen(const char *path, const char *mode) {
    if (!is_valid(mode)) {
        return NULL;
    }
    int flags = __fmodeflags(mode);
    int descriptor = open(path, flags, 0666);
    return descriptor < 0 ? NULL : new_stream(descriptor, flags);
}

FILE *__fdopen(int descriptor, const char *mode) {
    int actual = is_valid(mode) ? fcntl(descriptor, F_GETFL) : -1;
    if (actual < 0) {
        return NULL;
    }
    int wanted = __fmodeflags(mode);
    if ((actual & O_ACCMODE) != O_RDWR && (actual & O_ACCMODE) != (wanted & O_ACCMODE)) {
        errno = EINVAL;
        return NULL;
    }
    if (wanted & ~actual & O_APPEND && fcntl(descriptor, F_SETFL, actual | O_APPEND) < 0) {
        return NULL;
    }
    return new_stream(descriptor, wanted);
}
weak_alias(__fdopen, fdopen);

static int flush_output(FILE *file) {
    if (file->wpos == file->wbase) {
        return 0;
    }
    file->write(file, NULL, 0);
    return file->wpos ? 0 : EOF;
}

// Gives back to the file what was read ahead. A pipe's bytes stay in the buffer.
static int flush_input(FILE *file) {
    if (file->rpos == file->rend) {
        return 0;
    }
    if (file->seek(file, file->rpos - file->rend, SEEK_CUR) < 0) {
        return errno == ESPIPE ? 0 : EOF;
    }
    file->rpos = file->rend;
    return 0;
}

// The newest stream comes first.
static int flush_each(int (*flush)(FILE *)) {
    int result = 0;
    for (FILE *file = *__ofl_lock(); file; file = file->next) {
        result |= flush(file);
    }
    __ofl_unlock();
    result |= flush(stderr);
    result |= flush(stdout);
    return result | flush(stdin);
}

int fflush(FILE *file) {
    if (!file) {
        return flush_each(flush_output);
    }
    return flush_output(file) ? EOF : flush_input(file);
}
weak_alias(fflush, fflush_unlocked);

void __stdio_exit(void) {
    flush_each(flush_output);
    flush_each(flush_input);
}
weak_alias(__stdio_exit, __stdio_exit_needed);

// It gives back unread input, as gnulib's `fclose` does on top of glibc's.
int fclose(FILE *file) {
    int result = flush_output(file);
    int number = errno;
    flush_input(file);
    errno = number;
    result |= file->close(file);
    if (file->flags & F_PERM) {
        file->flags |= F_NORD | F_NOWR;
        file->fd = -1;
        file->rpos = file->rend = file->wpos = file->wbase = file->wend = NULL;
        return result;
    }
    FILE **first = __ofl_lock();
    *(file->prev ? &file->prev->next : first) = file->next;
    if (file->next) {
        file->next->prev = file->prev;
    }
    __ofl_unlock();
    if (file->write == __stdio_write) {
        free(file->cookie);
    }
    free(file->getln_buf);
    free(file);
    return result;
}

// A caller's buffer gives only the size, since `ungetc` needs room before it.
int setvbuf(FILE *file, char *buffer, int mode, size_t size) {
    if (mode != _IOFBF && mode != _IOLBF && mode != _IONBF) {
        return EOF;
    }
    if (file->write != __stdio_write) {
        return 0;
    }
    file->lbf = mode == _IOLBF ? '\n' : EOF;
    if (mode != _IONBF && !buffer) {
        if (!file->buf) {
            file->buf_size = BUFSIZ;
        }
        return 0;
    }
    if (fflush(file)) {
        return EOF;
    }
    file->rpos = file->rend = file->wpos = file->wbase = file->wend = NULL;
    __rung_give_buffer(file, mode == _IONBF ? 0 : size);
    return 0;
}

void perror(const char *subject) {
    int has_subject = subject && subject[0];
    fprintf(stderr, "%s%s%m\n", has_subject ? subject : "", has_subject ? ": " : "");
}
