// Climbs where Pillow on x86-64 Linux would answer differently.

#include <stdint.h>
#include <stdlib.h>

void rung_unusual_jpeg(void) {
    rung_climb("a damaged or unusual JPEG needs the libjpeg of Pillow's wheel");
    abort();
}

int rung_rand(void) {
    rung_climb("Pillow's random effects need glibc's generator");
    abort();
}

size_t rung_size(long long bytes) {
    if (bytes > INT32_MAX) {
        rung_climb("a glyph or a font of 2 GiB or more needs 64 bits");
    }
    return bytes;
}
