// When a stream reads and writes its descriptor, and how much: as glibc's do.
//
// That decides the order of what two streams write to one file, and how much of a shared input a
// program takes. A stream has no buffer until its first use. An unbuffered one has one of size 0.

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "buffers.h"

// Below this size of buffer, a large transfer is not cut to whole blocks.
enum { LEAST_BLOCK = 128 };

void __rung_give_buffer(FILE *file, size_t size) {
    free(file->cookie);
    file->cookie = malloc(UNGET + size);
    file->buf = (unsigned char *)file->cookie + UNGET;
    file->buf_size = size;
}

static void prepare(FILE *file) {
    if (file->buf || (file->write != __stdio_write && file->read != __stdio_read)) {
        return;
    }
    if (file->buf_size == 0) {
        __rung_give_buffer(file, 0);
        return;
    }
    // A terminal would make it line-buffered, but a command that has one runs in Linux.
    struct stat status;
    int known = __syscall(SYS_fstat, file->fd, &status) == 0;
    int is_small = known && status.st_blksize > 0 && status.st_blksize < BUFSIZ;
    __rung_give_buffer(file, is_small ? status.st_blksize : BUFSIZ);
}

static size_t whole_blocks(const FILE *file, size_t size) {
    return file->buf_size < LEAST_BLOCK ? size : size - size % file->buf_size;
}

static int refuse(FILE *file) {
    file->flags |= F_ERR;
    errno = EBADF;
    return EOF;
}

int __toread(FILE *file) {
    file->mode |= file->mode - 1;
    if (file->wpos != file->wbase) {
        file->write(file, NULL, 0);
    }
    file->wpos = file->wbase = file->wend = NULL;
    if (file->flags & F_NORD) {
        return refuse(file);
    }
    prepare(file);
    file->rpos = file->rend = file->buf + file->buf_size;
    return file->flags & F_EOF ? EOF : 0;
}

size_t __stdio_read(FILE *file, unsigned char *bytes, size_t size) {
    if ((file->lbf != EOF || file->buf_size == 0) && stdout->lbf != EOF) {
        fflush(stdout);
    }
    int is_direct = size >= file->buf_size;
    ssize_t count = is_direct ? read(file->fd, bytes, whole_blocks(file, size))
                              : read(file->fd, file->buf, file->buf_size);
    if (count <= 0) {
        file->flags |= count == 0 ? F_EOF : F_ERR;
        return 0;
    }
    if (is_direct) {
        return count;
    }
    size = size < count ? size : count;
    memcpy(bytes, file->buf, size);
    file->rpos = file->buf + size;
    file->rend = file->buf + count;
    return size;
}

int __towrite(FILE *file) {
    file->mode |= file->mode - 1;
    if (file->flags & F_NOWR) {
        return refuse(file);
    }
    prepare(file);
    if (file->rpos != file->rend) {
        file->seek(file, file->rpos - file->rend, SEEK_CUR);
    }
    file->rpos = file->rend = NULL;
    file->wpos = file->wbase = file->buf;
    file->wend = file->buf + file->buf_size;
    return 0;
}

// After a failure the buffer's bytes are lost, and `wpos` is null.
static size_t write_all(FILE *file, const unsigned char *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t count = write(file->fd, bytes + done, size - done);
        if (count < 0) {
            file->flags |= F_ERR;
            file->wpos = file->wbase = file->wend = NULL;
            break;
        }
        done += count;
    }
    return done;
}

static int drain(FILE *file) {
    size_t size = file->wpos - file->wbase;
    file->wpos = file->wbase;
    return write_all(file, file->wbase, size) == size ? 0 : EOF;
}

size_t __stdio_write(FILE *file, const unsigned char *bytes, size_t size) {
    return drain(file) == 0 ? write_all(file, bytes, size) : 0;
}

int __overflow(FILE *file, int value) {
    unsigned char byte = value;
    if (!file->wend && __towrite(file)) {
        return EOF;
    }
    if (file->wpos == file->wend) {
        if (file->write != __stdio_write || file->buf_size == 0) {
            return file->write(file, &byte, 1) == 1 ? byte : EOF;
        }
        if (drain(file)) {
            return EOF;
        }
    }
    *file->wpos++ = byte;
    return byte == file->lbf && drain(file) ? EOF : byte;
}

static size_t append(FILE *file, const unsigned char *bytes, size_t size) {
    memcpy(file->wpos, bytes, size);
    file->wpos += size;
    return size;
}

// Fills the buffer and writes it, writes whole blocks of the rest, and keeps what remains.
static size_t write_in_blocks(FILE *file, const unsigned char *bytes, size_t size) {
    size_t room = file->wend - file->wpos;
    size_t done = 0;
    if (!file->wend) {
        if (__towrite(file)) {
            return 0;
        }
    } else if (size > room) {
        done = append(file, bytes, room);
    } else {
        const unsigned char *newline = memrchr(bytes, '\n', size);
        done = append(file, bytes, newline ? newline + 1 - bytes : size);
        if (!newline) {
            return size;
        }
    }
    if (drain(file)) {
        return 0;
    }
    done += write_all(file, bytes + done, whole_blocks(file, size - done));
    if (!file->wend) {
        return done;
    }
    if (file->lbf == EOF) {
        return done + append(file, bytes + done, size - done);
    }
    while (done < size && __overflow(file, bytes[done]) != EOF) {
        done++;
    }
    return done;
}

size_t __fwritex(const unsigned char *bytes, size_t size, FILE *file) {
    if (size <= file->wend - file->wpos && (file->lbf == EOF || size == 0)) {
        return append(file, bytes, size);
    }
    if (file->write == __stdio_write) {
        return write_in_blocks(file, bytes, size);
    }
    return file->wend || __towrite(file) == 0 ? file->write(file, bytes, size) : 0;
}

size_t fwrite(const void *items, size_t each, size_t count, FILE *file) {
    size_t size = each * count;
    if (size == 0) {
        return 0;
    }
    size_t done = __fwritex(items, size, file);
    return done == size ? count : done / each;
}
weak_alias(fwrite, fwrite_unlocked);
