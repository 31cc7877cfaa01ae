// Replaces the C library's memcpy, memmove and memset, which move a word at a time.
//
// wasm's own instructions run at the host's speed, but each is a call to the host, which a short
// copy cannot afford.

#include <stddef.h>
#include <stdint.h>

enum { SHORT = 256 };

typedef char block __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t double_word __attribute__((aligned(1), may_alias));
typedef uint32_t word __attribute__((aligned(1), may_alias));

// Moves from one to two `type`s' worth of bytes, reading all before it writes any.
#define MOVE_ENDS(type, to, from, size) \
    do { \
        type first = *(const type *)(from); \
        type last = *(const type *)((from) + (size) - sizeof(type)); \
        *(type *)(to) = first; \
        *(type *)((to) + (size) - sizeof(type)) = last; \
    } while (0)

void *memmove(void *target, const void *source, size_t size) {
    char *to = target;
    const char *from = source;
    if (size > 32) {
        // The loop goes forwards, so it would overwrite a source that starts just before the target.
        if (size > SHORT || (uintptr_t)to - (uintptr_t)from < size) {
            __builtin_memmove(to, from, size);
            return target;
        }
        block last = *(const block *)(from + size - sizeof(block));
        for (size_t done = 0; done < size - sizeof(block); done += sizeof(block)) {
            *(block *)(to + done) = *(const block *)(from + done);
        }
        *(block *)(to + size - sizeof(block)) = last;
    } else if (size >= 16) {
        MOVE_ENDS(block, to, from, size);
    } else if (size >= 8) {
        MOVE_ENDS(double_word, to, from, size);
    } else if (size >= 4) {
        MOVE_ENDS(word, to, from, size);
    } else if (size > 0) {
        char middle = from[size / 2];
        MOVE_ENDS(char, to, from, size);
        to[size / 2] = middle;
    }
    return target;
}

void *memcpy(void *target, const void *source, size_t size) __attribute__((alias("memmove")));

void *memset(void *target, int value, size_t size) {
    char *to = target;
    if (size > SHORT) {
        __builtin_memset(to, value, size);
    } else if (size >= sizeof(block)) {
        block filled = (block){0} + (char)value;
        for (size_t done = 0; done < size - sizeof(block); done += sizeof(block)) {
            *(block *)(to + done) = filled;
        }
        *(block *)(to + size - sizeof(block)) = filled;
    } else {
        for (size_t done = 0; done < size; done++) {
            to[done] = (char)value;
        }
    }
    return target;
}
