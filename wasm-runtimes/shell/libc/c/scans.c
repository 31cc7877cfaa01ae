// Searches and comparisons of bytes, sixteen at a time.
//
// A search may read past its end, but never past an aligned block, so it stays within memory.

#include <stdint.h>
#include <string.h>

enum { BLOCK = 16 };

typedef signed char block __attribute__((vector_size(BLOCK), aligned(1), may_alias));

// Returns a bit for each byte of the block at `start` that equals `byte`.
static unsigned matches(const char *start, int byte) {
    return __builtin_wasm_bitmask_i8x16(*(const block *)start == (signed char)byte);
}

// Returns the first place from `text` on that holds either byte.
static inline char *find_either(const char *text, int one, int other) {
    size_t skipped = (uintptr_t)text % BLOCK;
    const char *start = text - skipped;
    unsigned found = (matches(start, one) | matches(start, other)) >> skipped << skipped;
    while (!found) {
        start += BLOCK;
        found = matches(start, one) | matches(start, other);
    }
    return (char *)start + __builtin_ctz(found);
}

void *rawmemchr(const void *memory, int byte) {
    return find_either(memory, byte, byte);
}

size_t strlen(const char *text) {
    return find_either(text, 0, 0) - text;
}

char *__strchrnul(const char *text, int byte) {
    return find_either(text, byte, 0);
}
weak_alias(__strchrnul, strchrnul);

void *memchr(const void *memory, int byte, size_t size) {
    if (size == 0) {
        return NULL;
    }
    const char *text = memory;
    size_t skipped = (uintptr_t)text % BLOCK;
    const char *start = text - skipped;
    unsigned found = matches(start, byte) >> skipped << skipped;
    while (!found) {
        start += BLOCK;
        if ((size_t)(start - text) >= size) {
            return NULL;
        }
        found = matches(start, byte);
    }
    const char *place = start + __builtin_ctz(found);
    return (size_t)(place - text) < size ? (void *)place : NULL;
}

void *__memrchr(const void *memory, int byte, size_t size) {
    const char *text = memory;
    for (; size >= BLOCK; size -= BLOCK) {
        unsigned found = matches(text + size - BLOCK, byte);
        if (found) {
            return (void *)(text + size - BLOCK + 31 - __builtin_clz(found));
        }
    }
    while (size-- > 0) {
        if (text[size] == (char)byte) {
            return (void *)(text + size);
        }
    }
    return NULL;
}
weak_alias(__memrchr, memrchr);

int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *one = left;
    const unsigned char *other = right;
    size_t index = 0;
    for (; size - index >= BLOCK; index += BLOCK) {
        block unequal = *(const block *)(one + index) != *(const block *)(other + index);
        unsigned found = __builtin_wasm_bitmask_i8x16(unequal);
        if (found) {
            index += __builtin_ctz(found);
            return one[index] - other[index];
        }
    }
    for (; index < size; index++) {
        if (one[index] != other[index]) {
            return one[index] - other[index];
        }
    }
    return 0;
}
