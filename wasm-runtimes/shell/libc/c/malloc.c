// The heap, which lies at the end of memory and grows with it. Running out of memory climbs.
//
// A chunk is a word with its size, followed by the caller's bytes. Small chunks wait for reuse in a
// list for each size. Large ones merge with free neighbours, and wait in bins of similar sizes.

#include <errno.h>
#include <malloc.h>
#include <rung.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16,
    HEADER = sizeof(size_t),
    SMALL_LIMIT = 512,
    WASM_PAGE = 65536,
    LEAST_GROWTH = 4 * WASM_PAGE,
    // The low bits of a chunk's first word. A chunk in a bin also has its size in its last word.
    IN_BIN = 1,
    AFTER_BINNED = 2,
    FLAGS = ALIGNMENT - 1,
};

// Memory stays well below 4 GiB, where an overflowing stack wraps to.
static const size_t MOST_MEMORY = 0xf0000000;

typedef struct chunk {
    size_t word;
    struct chunk *next;
    // Only in a bin: what points to this chunk.
    struct chunk **link;
} Chunk;

extern char __heap_base[];
extern char __heap_end[];

static struct {
    // Where the next new chunk starts. The chunk before it is never in a bin.
    char *top;
    char *end;
    // All bytes from here on are still zero.
    char *untouched;
    uint64_t filled_bins;
    Chunk *small[SMALL_LIMIT / ALIGNMENT];
    Chunk *bins[64];
} heap = {.top = __heap_base + HEADER, .end = __heap_end};

void *__rung_heap_end(void) {
    return heap.top;
}

static size_t size_of(const Chunk *chunk) {
    return chunk->word & ~(size_t)FLAGS;
}

static Chunk *at(void *base, long offset) {
    return (Chunk *)((char *)base + offset);
}

static _Noreturn void run_out(void) {
    __rung_climb("a program needs more memory than wasm has");
}

static size_t chunk_size(size_t bytes) {
    if (bytes > MOST_MEMORY) {
        run_out();
    }
    return (bytes + HEADER + FLAGS) & ~(size_t)FLAGS;
}

// There are two bins for each power of two.
static int bin_of(size_t size) {
    int power = 63 - __builtin_clzl(size);
    return 2 * power + (size >> (power - 1) & 1);
}

static void take_from_bin(Chunk *chunk) {
    *chunk->link = chunk->next;
    if (chunk->next) {
        chunk->next->link = chunk->link;
    }
    int bin = bin_of(size_of(chunk));
    if (!heap.bins[bin]) {
        heap.filled_bins &= ~(1UL << bin);
    }
    chunk->word &= ~(size_t)IN_BIN;
    at(chunk, size_of(chunk))->word &= ~(size_t)AFTER_BINNED;
}

static void release_large(Chunk *chunk) {
    size_t size = size_of(chunk);
    if (chunk->word & AFTER_BINNED) {
        chunk = at(chunk, -((size_t *)chunk)[-1]);
        take_from_bin(chunk);
        size += size_of(chunk);
    }
    Chunk *after = at(chunk, size);
    if ((char *)after == heap.top) {
        heap.top = (char *)chunk;
        return;
    }
    if (after->word & IN_BIN) {
        take_from_bin(after);
        size += size_of(after);
        after = at(chunk, size);
    }
    chunk->word = size | IN_BIN;
    ((size_t *)after)[-1] = size;
    after->word |= AFTER_BINNED;

    int bin = bin_of(size);
    chunk->next = heap.bins[bin];
    chunk->link = &heap.bins[bin];
    if (chunk->next) {
        chunk->next->link = &chunk->next;
    }
    heap.bins[bin] = chunk;
    heap.filled_bins |= 1UL << bin;
}

static void release(Chunk *chunk) {
    size_t size = size_of(chunk);
    if (size >= SMALL_LIMIT) {
        release_large(chunk);
        return;
    }
    chunk->next = heap.small[size / ALIGNMENT];
    heap.small[size / ALIGNMENT] = chunk;
}

// Releases all of `chunk` beyond its first `size` bytes.
static void trim(Chunk *chunk, size_t size) {
    size_t spare = size_of(chunk) - size;
    if (spare > 0) {
        chunk->word -= spare;
        at(chunk, size)->word = spare;
        release(at(chunk, size));
    }
}

static void raise_top(size_t size) {
    size_t room = heap.end - heap.top;
    if (size > room) {
        size_t growth = size - room + LEAST_GROWTH + (size_t)heap.end / 16;
        growth -= growth % WASM_PAGE;
        // The failure of `memory.grow` has only 32 bits once the module is lowered.
        if ((size_t)heap.end + growth > MOST_MEMORY ||
            (int)__builtin_wasm_memory_grow(0, growth / WASM_PAGE) == -1) {
            run_out();
        }
        heap.end += growth;
    }
    heap.top += size;
    if (heap.top > heap.untouched) {
        heap.untouched = heap.top;
    }
}

static Chunk *find_in_bins(size_t size) {
    int bin = bin_of(size);
    if (heap.bins[bin] && size_of(heap.bins[bin]) >= size) {
        return heap.bins[bin];
    }
    uint64_t larger = heap.filled_bins >> bin >> 1;
    return larger ? heap.bins[bin + 1 + __builtin_ctzl(larger)] : NULL;
}

void *malloc(size_t bytes) {
    size_t size = chunk_size(bytes);
    Chunk *chunk;
    if (size < SMALL_LIMIT && (chunk = heap.small[size / ALIGNMENT])) {
        heap.small[size / ALIGNMENT] = chunk->next;
    } else if ((chunk = find_in_bins(size))) {
        take_from_bin(chunk);
        trim(chunk, size);
    } else {
        chunk = (Chunk *)heap.top;
        raise_top(size);
        chunk->word = size;
    }
    return at(chunk, HEADER);
}

void free(void *memory) {
    if (memory) {
        release(at(memory, -HEADER));
    }
}

void *calloc(size_t count, size_t each) {
    size_t bytes;
    if (__builtin_mul_overflow(count, each, &bytes)) {
        errno = ENOMEM;
        return NULL;
    }
    char *untouched = heap.untouched;
    char *memory = malloc(bytes);
    if (memory < untouched) {
        size_t touched = untouched - memory;
        memset(memory, 0, bytes < touched ? bytes : touched);
    }
    return memory;
}

void *realloc(void *memory, size_t bytes) {
    if (!memory) {
        return malloc(bytes);
    }
    if (bytes == 0) {
        free(memory);
        return NULL;
    }
    Chunk *chunk = at(memory, -HEADER);
    size_t size = chunk_size(bytes);
    size_t old = size_of(chunk);
    Chunk *after = at(chunk, old);
    if (size <= old) {
        if (old - size >= SMALL_LIMIT) {
            trim(chunk, size);
        }
    } else if ((char *)after == heap.top) {
        raise_top(size - old);
        chunk->word += size - old;
    } else if (after->word & IN_BIN && old + size_of(after) >= size) {
        take_from_bin(after);
        chunk->word += size_of(after);
        trim(chunk, size);
    } else {
        void *moved = memcpy(malloc(bytes), memory, old - HEADER);
        release(chunk);
        return moved;
    }
    return memory;
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    if (alignment & (alignment - 1)) {
        errno = EINVAL;
        return NULL;
    }
    if (alignment <= ALIGNMENT) {
        return malloc(bytes);
    }
    char *memory = malloc(chunk_size(bytes) + alignment);
    size_t skipped = -(uintptr_t)memory & (alignment - 1);
    if (skipped > 0) {
        Chunk *front = at(memory, -HEADER);
        at(front, skipped)->word = size_of(front) - skipped;
        front->word = skipped | (front->word & FLAGS);
        release(front);
    }
    return memory + skipped;
}

size_t malloc_usable_size(void *memory) {
    return memory ? size_of(at(memory, -HEADER)) - HEADER : 0;
}

// musl's names for its own use.
weak_alias(malloc, __libc_malloc);
weak_alias(calloc, __libc_calloc);
weak_alias(realloc, __libc_realloc);
weak_alias(free, __libc_free);
