// Replaces the C library's qsort with a merge sort, which leaves equal items in order as glibc's does.

#include <hooks.h>
#include <stdlib.h>
#include <string.h>

typedef int (*comparison)(const void *, const void *);

// `spare` has room for half of the items.
static void merge_sort(char *items, size_t count, size_t size, comparison compare, char *spare) {
    if (count < 2) {
        return;
    }
    size_t half = count / 2;
    char *right = items + half * size;
    char *end = items + count * size;
    merge_sort(items, half, size, compare, spare);
    merge_sort(right, count - half, size, compare, spare);

    char *left = memcpy(spare, items, half * size);
    char *left_end = left + half * size;
    for (; left < left_end; items += size) {
        char **next = right == end || compare(left, right) <= 0 ? &left : &right;
        memcpy(items, *next, size);
        *next += size;
    }
}

void qsort(void *items, size_t count, size_t size, comparison compare) {
    if (count < 2) {
        return;
    }
    char *spare = malloc(count / 2 * size);
    if (spare == NULL) {
        rung_climb("a large sort needs more memory");
        abort();
    }
    merge_sort(items, count, size, compare, spare);
    free(spare);
}
