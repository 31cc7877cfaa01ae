// What the recipe's edits make Pillow and its libraries call. It comes before each of their files.
#pragma once

#include <wide.h>

// c/limits.c
_Noreturn void rung_unusual_jpeg(void);
int rung_rand(void);
__SIZE_TYPE__ rung_size(long long bytes);

// A sample that the inverse transform of a JPEG has made, before it is clamped.
static inline int rung_sample(int sample) {
    if (__builtin_expect(sample < -512 || sample > 511, 0)) {
        rung_unusual_jpeg();
    }
    return sample;
}
