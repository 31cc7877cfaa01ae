// A merge sort, as glibc's `qsort` is: equal items keep their order.

#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t width;
    // One of these is set.
    int (*compare)(const void *, const void *);
    int (*compare_with)(const void *, const void *, void *);
    void *argument;
    char *spare;
} Sorting;

static void merge_sort(const Sorting *sorting, char *items, size_t count) {
    if (count < 2) {
        return;
    }
    size_t width = sorting->width;
    char *middle = items + count / 2 * width;
    char *end = items + count * width;
    merge_sort(sorting, items, count / 2);
    merge_sort(sorting, middle, count - count / 2);

    char *left = items;
    char *right = middle;
    char *merged = sorting->spare;
    while (left < middle && right < end) {
        int order = sorting->compare ? sorting->compare(left, right)
                                     : sorting->compare_with(left, right, sorting->argument);
        char **least = order <= 0 ? &left : &right;
        memcpy(merged, *least, width);
        merged += width;
        *least += width;
    }
    // What remains on the right is in its place already.
    merged = mempcpy(merged, left, middle - left);
    memcpy(items, sorting->spare, merged - sorting->spare);
}

static void sort(Sorting sorting, void *items, size_t count) {
    sorting.spare = malloc(count * sorting.width);
    merge_sort(&sorting, items, count);
    free(sorting.spare);
}

void qsort(void *items, size_t count, size_t width, int (*compare)(const void *, const void *)) {
    sort((Sorting){.width = width, .compare = compare}, items, count);
}

void qsort_r(void *items, size_t count, size_t width,
             int (*compare)(const void *, const void *, void *), void *argument) {
    sort((Sorting){.width = width, .compare_with = compare, .argument = argument}, items, count);
}
