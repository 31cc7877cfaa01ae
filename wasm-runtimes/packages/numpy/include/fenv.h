// Floating-point flags, kept in a variable. See recipe/flags.py.
#pragma once

#define FE_INVALID 1
#define FE_DIVBYZERO 4
#define FE_OVERFLOW 8
#define FE_UNDERFLOW 16
#define FE_INEXACT 32

static inline int fetestexcept(int flags) {
    return rung_flags & flags;
}

static inline void feclearexcept(int flags) {
    rung_flags &= ~flags;
}

static inline void feraiseexcept(int flags) {
    rung_flags |= flags;
}
