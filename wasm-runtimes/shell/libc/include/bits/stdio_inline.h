// Reads and writes a byte of a stream's buffer without a call. <stdio.h> includes it.

#ifndef __RUNG_LIBC

// The first members of musl's FILE.
struct __attribute__((__may_alias__)) __stream {
    unsigned __flags;
    unsigned char *__read_position;
    unsigned char *__read_end;
    void *__close;
    unsigned char *__write_end;
    unsigned char *__write_position;
};

int __uflow(FILE *);
int __overflow(FILE *, int);

#define __STDIO_INLINE extern __inline __attribute__((__gnu_inline__))

__STDIO_INLINE int getc_unlocked(FILE *__file) {
    struct __stream *__s = (struct __stream *)__file;
    return __s->__read_position != __s->__read_end ? *__s->__read_position++ : __uflow(__file);
}

__STDIO_INLINE int putc_unlocked(int __byte, FILE *__file) {
    struct __stream *__s = (struct __stream *)__file;
    if ((unsigned char)__byte == '\n' || __s->__write_position == __s->__write_end) {
        return __overflow(__file, (unsigned char)__byte);
    }
    return *__s->__write_position++ = (unsigned char)__byte;
}

__STDIO_INLINE int getchar_unlocked(void) {
    return getc_unlocked(stdin);
}

__STDIO_INLINE int putchar_unlocked(int __byte) {
    return putc_unlocked(__byte, stdout);
}

#endif
