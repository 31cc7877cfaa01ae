// Works out, from an operation's operands and result, the flags that x86 would have raised.

#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <math.h>

int rung_flags;

// For a result that is not finite. `infinity` is the flag for one that came from finite operands.
static void flag(double result, double a, double b, int infinity) {
    if (isnan(result) && !isnan(a) && !isnan(b)) {
        rung_flags |= FE_INVALID;
    } else if (isinf(result) && isfinite(a) && isfinite(b)) {
        rung_flags |= infinity;
    }
}

void rung_flag_sum(double result, double a, double b) {
    flag(result, a, b, FE_OVERFLOW);
}

// A finite result comes to these only if it is tiny, and then underflows unless it is exact.

void rung_flag_product(double result, double a, double b) {
    flag(result, a, b, FE_OVERFLOW);
    if (isfinite(result) && (result / a != b || result / b != a)) {
        rung_flags |= FE_UNDERFLOW;
    }
}

void rung_flag_quotient(double result, double a, double b) {
    flag(result, a, b, b == 0 ? FE_DIVBYZERO : FE_OVERFLOW);
    if (isfinite(result) && isfinite(b) && result * b != a) {
        rung_flags |= FE_UNDERFLOW;
    }
}

void rung_flag_narrowing(double result, double a) {
    flag(result, a, 0, FE_OVERFLOW);
    if (isfinite(result) && result != a) {
        rung_flags |= FE_UNDERFLOW;
    }
}

// Converts a value at or past the edge of the integers. x86 gives the least signed one.
long long rung_convert(double value, int bits, int is_signed) {
    long long least = bits == 32 ? INT_MIN : LLONG_MIN;
    if (trunc(value) == least) {
        return least;
    }
    if (!is_signed && bits == 32) {
        // Its vector and scalar code disagree.
        rung_climb("a cast to uint32 that is out of range needs x86");
    }
    if (!is_signed && value >= 0x1p63 && value < 0x1p64) {
        return (unsigned long long)value;
    }
    rung_flags |= FE_INVALID;
    return !is_signed && value >= 0x1p64 ? 0 : least;
}

// `infinity` is as above. `can_vanish` says that a tiny result is not exact.
#define TWIN(type, name, least, parameters, arguments, b, infinity, can_vanish) \
    type rung_##name parameters { \
        type result = name arguments; \
        if (!isfinite(result)) { \
            flag(result, x, b, infinity); \
        } else if (fabs(result) < least && isfinite(x) && isfinite((double)b) && (can_vanish)) { \
            rung_flags |= FE_UNDERFLOW; \
        } \
        return result; \
    }
#define UNARY(name, ...) \
    TWIN(double, name, DBL_MIN, (double x), (x), 0, __VA_ARGS__) \
    TWIN(float, name##f, FLT_MIN, (float x), (x), 0, __VA_ARGS__)
#define BINARY(name, wide, narrow, ...) \
    TWIN(double, name, DBL_MIN, (double x, wide y), (x, y), y, __VA_ARGS__) \
    TWIN(float, name##f, FLT_MIN, (float x, narrow y), (x, y), y, __VA_ARGS__)

// The C library leaves the exponent of infinity and of NaN unset, where glibc gives zero.

double rung_frexp(double x, int *exponent) {
    *exponent = 0;
    return frexp(x, exponent);
}

float rung_frexpf(float x, int *exponent) {
    return rung_frexp(x, exponent);
}

UNARY(acos, 0, 0)
UNARY(acosh, 0, 0)
UNARY(asin, 0, 0)
UNARY(asinh, 0, 0)
UNARY(atanh, FE_DIVBYZERO, 0)
UNARY(cos, 0, 0)
UNARY(cosh, FE_OVERFLOW, 0)
UNARY(exp, FE_OVERFLOW, 1)
UNARY(exp2, FE_OVERFLOW, result == 0 || x != trunc(x))
UNARY(expm1, FE_OVERFLOW, 0)
UNARY(log, FE_DIVBYZERO, 0)
UNARY(log10, FE_DIVBYZERO, 0)
UNARY(log1p, FE_DIVBYZERO, 0)
UNARY(log2, FE_DIVBYZERO, 0)
UNARY(sin, 0, 0)
UNARY(sinh, FE_OVERFLOW, 0)
UNARY(sqrt, 0, 0)
UNARY(tan, 0, 0)
BINARY(fmod, double, float, 0, 0)
BINARY(hypot, double, float, FE_OVERFLOW, 0)
BINARY(ldexp, int, int, FE_OVERFLOW, ldexp(result, -y) != x)
BINARY(nextafter, double, float, FE_OVERFLOW, x != y)
BINARY(pow, double, float, x == 0 ? FE_DIVBYZERO : FE_OVERFLOW, x != 0)
