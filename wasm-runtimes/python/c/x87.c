// The rounding of x86's `long double`, which has 64 bits of significand where wasm's has 113.

#include <hooks.h>
#include <stdint.h>

typedef union {
    long double value;
    unsigned __int128 bits;
} Quad;

enum { SPARE_BITS = 113 - 64 };

static const uint64_t UNIT = 1ULL << SPARE_BITS;

// `value` with only the first `count` bits of its significand.
static long double cut(long double value, int count) {
    Quad quad = {value};
    quad.bits = quad.bits >> (113 - count) << (113 - count);
    return quad.value;
}

// To the nearest, and from halfway to the even.
long double rung_x87_round(long double value) {
    Quad quad = {value};
    quad.bits += UNIT / 2 - 1 + (quad.bits >> SPARE_BITS & 1);
    return cut(quad.value, 64);
}

// For positive numbers.
long double rung_x87_multiply(long double left, long double right) {
    left = rung_x87_round(left);
    right = rung_x87_round(right);
    Quad product = {left * right};
    if (product.bits % UNIT == UNIT / 2) {
        // It may have been rounded to halfway. The products of the two halves are exact.
        long double high = cut(right, 32);
        long double error = (left * high - product.value) + left * (right - high);
        product.bits += (error > 0) - (error < 0);
    }
    return rung_x87_round(product.value);
}
