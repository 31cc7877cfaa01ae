// The arithmetic of x86's `long double`, in place of the compiler's own helpers.
//
// wasm stores the type as a quad. That has x87's exponents, and 49 more bits of significand, which
// stay zero here. Only a constant that the compiler has read has them, so operands are rounded too.

#include <stdbool.h>
#include <stdint.h>

typedef unsigned __int128 Bits;

typedef union {
    long double value;
    Bits bits;
} Quad;

enum { SPARE_BITS = 49, FRACTION_BITS = 112, BIAS = 16383, TOP_EXPONENT = 0x7fff };

static const Bits SIGN = (Bits)1 << 127;
static const Bits INFINITE = (Bits)TOP_EXPONENT << FRACTION_BITS;
static const Bits QUIET = (Bits)1 << (FRACTION_BITS - 1);
// What x87 makes of an invalid operation.
static const Bits INVALID = SIGN | INFINITE | QUIET;

// A finite number that is not zero: `significand`, whose top bit is set, times 2 to the `exponent`.
typedef struct {
    uint64_t significand;
    int exponent;
} Parts;

static long double value_of(Bits bits) {
    return (Quad){.bits = bits}.value;
}

static bool is_nan(Bits bits) {
    return (bits & ~SIGN) > INFINITE;
}

static bool is_infinite(Bits bits) {
    return (bits & ~SIGN) == INFINITE;
}

static bool is_zero(Bits bits) {
    return (bits & ~SIGN) == 0;
}

static Bits bits_of(long double value) {
    Bits bits = (Quad){value}.bits;
    const uint64_t unit = 1UL << SPARE_BITS;
    if ((uint64_t)bits % unit == 0 || is_nan(bits)) {
        return bits;
    }
    return (bits + unit / 2 - 1 + (bits >> SPARE_BITS & 1)) & ~(Bits)(unit - 1);
}

static Parts parts_of(Bits bits) {
    int biased = bits >> FRACTION_BITS & TOP_EXPONENT;
    uint64_t fraction = bits >> SPARE_BITS & INT64_MAX;
    if (biased > 0) {
        return (Parts){fraction | 1UL << 63, biased - BIAS - 63};
    }
    int shift = __builtin_clzl(fraction);
    return (Parts){fraction << shift, 1 - BIAS - 63 - shift};
}

// Shifts right, and sets the lowest bit if any that was set is lost.
static Bits shift_sticky(Bits bits, int count) {
    if (count >= 128) {
        return bits != 0;
    }
    return bits >> count | (bits >> count << count != bits);
}

// Returns the number nearest to `significand`, which is not zero, times 2 to the `exponent`.
static long double nearest(Bits sign, Bits significand, int exponent) {
    uint64_t high = significand >> 64;
    int zeros = high ? __builtin_clzl(high) : 64 + __builtin_clzl(significand);
    significand <<= zeros;
    int biased = exponent + 127 - zeros + BIAS;
    if (biased >= TOP_EXPONENT) {
        return value_of(sign | INFINITE);
    }
    if (biased < 1) {
        significand = shift_sticky(significand, 1 - biased);
        biased = 1;
    }
    Bits kept = significand >> 64;
    uint64_t lost = significand;
    kept += lost > 1UL << 63 || (lost == 1UL << 63 && kept % 2 == 1);
    // The leading bit, and any carry, add to the exponent.
    return value_of(sign | (((Bits)(biased - 1) << FRACTION_BITS) + (kept << SPARE_BITS)));
}

static long double either_nan(Bits left, Bits right) {
    return value_of((is_nan(left) ? left : right) | QUIET);
}

static long double add(Bits left, Bits right) {
    if ((left & ~SIGN) < (right & ~SIGN)) {
        Bits smaller = left;
        left = right;
        right = smaller;
    }
    bool opposite = (left ^ right) & SIGN;
    if (is_infinite(left)) {
        return value_of(is_infinite(right) && opposite ? INVALID : left);
    }
    if ((left ^ right) == SIGN) {
        return value_of(0);
    }
    if (is_zero(right)) {
        return value_of(left);
    }
    Parts large = parts_of(left);
    Parts small = parts_of(right);
    Bits first = (Bits)large.significand << 63;
    Bits second = shift_sticky((Bits)small.significand << 63, large.exponent - small.exponent);
    return nearest(left & SIGN, opposite ? first - second : first + second, large.exponent - 63);
}

long double __addtf3(long double one, long double other) {
    Bits left = bits_of(one);
    Bits right = bits_of(other);
    return is_nan(left) || is_nan(right) ? either_nan(left, right) : add(left, right);
}

long double __subtf3(long double one, long double other) {
    Bits left = bits_of(one);
    Bits right = bits_of(other);
    return is_nan(left) || is_nan(right) ? either_nan(left, right) : add(left, right ^ SIGN);
}

long double __multf3(long double one, long double other) {
    Bits left = bits_of(one);
    Bits right = bits_of(other);
    Bits sign = (left ^ right) & SIGN;
    if (is_nan(left) || is_nan(right)) {
        return either_nan(left, right);
    }
    bool has_zero = is_zero(left) || is_zero(right);
    if (is_infinite(left) || is_infinite(right)) {
        return value_of(has_zero ? INVALID : sign | INFINITE);
    }
    if (has_zero) {
        return value_of(sign);
    }
    Parts first = parts_of(left);
    Parts second = parts_of(right);
    return nearest(sign, (Bits)first.significand * second.significand,
                   first.exponent + second.exponent);
}

long double __divtf3(long double one, long double other) {
    Bits left = bits_of(one);
    Bits right = bits_of(other);
    Bits sign = (left ^ right) & SIGN;
    if (is_nan(left) || is_nan(right)) {
        return either_nan(left, right);
    }
    if (is_infinite(left)) {
        return value_of(is_infinite(right) ? INVALID : sign | INFINITE);
    }
    if (is_zero(right)) {
        return value_of(is_zero(left) ? INVALID : sign | INFINITE);
    }
    if (is_zero(left) || is_infinite(right)) {
        return value_of(sign);
    }
    Parts dividend = parts_of(left);
    Parts divisor = parts_of(right);
    // Two steps of long division give 96 bits.
    Bits first = (Bits)dividend.significand << 64;
    Bits second = first % divisor.significand << 32;
    Bits quotient = first / divisor.significand << 32 | second / divisor.significand;
    bool inexact = second % divisor.significand != 0;
    return nearest(sign, quotient | inexact, dividend.exponent - divisor.exponent - 96);
}

// Returns -1, 0 or 1, or else `unordered`.
static int compare(long double one, long double other, int unordered) {
    Bits left = bits_of(one);
    Bits right = bits_of(other);
    if (is_nan(left) || is_nan(right)) {
        return unordered;
    }
    if (left == right || is_zero(left | right)) {
        return 0;
    }
    bool less = (left | right) & SIGN ? left > right : left < right;
    return less ? -1 : 1;
}

#define COMPARISON(name, unordered) \
    int name(long double one, long double other) { \
        return compare(one, other, unordered); \
    }

COMPARISON(__eqtf2, 1)
COMPARISON(__netf2, 1)
COMPARISON(__lttf2, 1)
COMPARISON(__letf2, 1)
COMPARISON(__gttf2, -1)
COMPARISON(__getf2, -1)

int __unordtf2(long double one, long double other) {
    return is_nan(bits_of(one)) || is_nan(bits_of(other));
}
