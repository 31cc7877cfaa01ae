// A product that reports overflow, for pandas' dates. In wasm, clang's own is a slow call.
#pragma once

#include <stdint.h>

static inline __attribute__((always_inline)) int
rung_pandas_multiply(int64_t value, int64_t factor, int64_t *product) {
    if (__builtin_constant_p(factor) && factor > 0) {
        *product = value * factor;
        return value > INT64_MAX / factor || value < INT64_MIN / factor;
    }
    return __builtin_mul_overflow(value, factor, product);
}
