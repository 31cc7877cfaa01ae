// Lets a file of numpy's use its SSE loops, which SIMDe turns into wasm's own vectors.
//
// The image's numpy runs the same loops, so a minimum or a maximum picks the same one of two zeros.
#pragma once

#include <checked.h>

// SIMDe names these, in functions that numpy does not call.
#define FE_TONEAREST 0
typedef unsigned fenv_t;
int fegetround(void);
int fesetround(int mode);
int feholdexcept(fenv_t *state);
int fesetenv(const fenv_t *state);

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_FLOAT16_API SIMDE_FLOAT16_API_PORTABLE
#include <x86/sse4.2.h>

#define NPY_HAVE_SSE 1
#define NPY_HAVE_SSE2 1
#define NPY_HAVE_SSSE3 1
#define NPY_HAVE_SSE41 1
#define NPY_HAVE_SSE42 1

// Of equal or unordered values x86 gives the second, which SIMDe's versions do not.
#undef _mm_min_pd
#undef _mm_max_pd
#define _mm_min_pd(a, b) wasm_f64x2_pmin(b, a)
#define _mm_max_pd(a, b) wasm_f64x2_pmax(b, a)

// A vector operation. Where a lane may call for a flag, checked.h works each lane out again.
#define RUNG_VECTOR_OPERATION(type, name, sign, is_plain) \
    static inline v128_t rung_##name##_##type##s(v128_t left, v128_t right) { \
        typedef type Lanes __attribute__((vector_size(16))); \
        Lanes a = (Lanes)left; \
        Lanes b = (Lanes)right; \
        Lanes result = a sign b; \
        Lanes size = __builtin_elementwise_abs(result); \
        if (__builtin_expect(!wasm_i32x4_all_true((size < __builtin_inff()) & (is_plain)), 0)) { \
            for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; lane++) { \
                rung_##name##_##type(a[lane], b[lane]); \
            } \
        } \
        return (v128_t)result; \
    }

#define RUNG_VECTOR_TWINS(type, least) \
    RUNG_VECTOR_OPERATION(type, add, +, -1) \
    RUNG_VECTOR_OPERATION(type, sub, -, -1) \
    RUNG_VECTOR_OPERATION(type, mul, *, (size >= least) | (a == 0) | (b == 0)) \
    RUNG_VECTOR_OPERATION(type, div, /, (size >= least) | (a == 0))

RUNG_VECTOR_TWINS(float, __FLT_MIN__)
RUNG_VECTOR_TWINS(double, __DBL_MIN__)

#undef _mm_add_ps
#undef _mm_sub_ps
#undef _mm_mul_ps
#undef _mm_div_ps
#undef _mm_add_pd
#undef _mm_sub_pd
#undef _mm_mul_pd
#undef _mm_div_pd
#define _mm_add_ps rung_add_floats
#define _mm_sub_ps rung_sub_floats
#define _mm_mul_ps rung_mul_floats
#define _mm_div_ps rung_div_floats
#define _mm_add_pd rung_add_doubles
#define _mm_sub_pd rung_sub_doubles
#define _mm_mul_pd rung_mul_doubles
#define _mm_div_pd rung_div_doubles
