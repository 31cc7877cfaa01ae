// glibc's sequence of random numbers for each seed, and its names for temporary files.

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

// Each word of the sequence is the sum of those 31 and 3 places before it.
enum { LONG_LAG = 31, SHORT_LAG = 3, DISCARDED = 10 * LONG_LAG };

static uint32_t words[LONG_LAG];
static int position;
static bool is_seeded;

long random(void) {
    if (!is_seeded) {
        srandom(1);
    }
    uint32_t word = words[(position + SHORT_LAG) % LONG_LAG] += words[position];
    position = (position + 1) % LONG_LAG;
    return word >> 1;
}

void srandom(unsigned seed) {
    long word = seed == 0 ? 1 : (int32_t)seed;
    for (int index = 0; index < LONG_LAG; index++) {
        words[index] = word;
        word = (word * 16807 % INT32_MAX + INT32_MAX) % INT32_MAX;
    }
    position = 0;
    is_seeded = true;
    for (int index = 0; index < DISCARDED; index++) {
        random();
    }
}

int rand(void) {
    return random();
}

void srand(unsigned seed) {
    srandom(seed);
}

// musl calls it for the six X's of a template.
char *__randname(char *letters) {
    static const char ALPHABET[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    uint64_t bits;
    getrandom(&bits, sizeof bits, 0);
    for (int index = 0; index < 6; index++) {
        letters[index] = ALPHABET[bits % (sizeof ALPHABET - 1)];
        bits /= sizeof ALPHABET - 1;
    }
    return letters;
}
