// Floating-point operations that raise flags and convert as x86's do. recipe/flags.py calls them.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

#define RUNG_TWIN __attribute__((weak, always_inline))

// c/flags.c. Each is given the result first, and raises what flags it calls for.
__attribute__((cold)) void rung_flag_sum(double result, double a, double b);
__attribute__((cold)) void rung_flag_product(double result, double a, double b);
__attribute__((cold)) void rung_flag_quotient(double result, double a, double b);
__attribute__((cold)) void rung_flag_narrowing(double result, double a);
__attribute__((cold)) long long rung_convert(double value, int bits, int is_signed);

#define RUNG_OPERATION(type, name, sign, is_plain, flag) \
    RUNG_TWIN type rung_##name##_##type(type a, type b) { \
        type result = a sign b, size = __builtin_elementwise_abs(result); \
        if (!(size < __builtin_inff() && (is_plain))) { \
            rung_flag_##flag(result, a, b); \
        } \
        return result; \
    }

// An unsigned result of fewer than 32 bits is cut from a signed one of 32.
#define RUNG_CONVERSION(type, name, integer, wide, low, high, bits, is_signed) \
    RUNG_TWIN integer rung_##type##_to_##name(type value) { \
        return value > low && value < high ? (wide)value : rung_convert(value, bits, is_signed); \
    }

#define RUNG_TWINS(type, least) \
    RUNG_OPERATION(type, add, +, 1, sum) \
    RUNG_OPERATION(type, sub, -, 1, sum) \
    RUNG_OPERATION(type, mul, *, size >= least || a == 0 || b == 0, product) \
    RUNG_OPERATION(type, div, /, size >= least || a == 0, quotient) \
    RUNG_CONVERSION(type, s8, char, int, -0x1p31f, 0x1p31f, 32, 1) \
    RUNG_CONVERSION(type, u8, char, int, -0x1p31f, 0x1p31f, 32, 1) \
    RUNG_CONVERSION(type, s16, short, int, -0x1p31f, 0x1p31f, 32, 1) \
    RUNG_CONVERSION(type, u16, short, int, -0x1p31f, 0x1p31f, 32, 1) \
    RUNG_CONVERSION(type, s32, int, int, -0x1p31f, 0x1p31f, 32, 1) \
    RUNG_CONVERSION(type, u32, int, long long, -0x1p31f, 0x1p32f, 32, 0) \
    RUNG_CONVERSION(type, s64, long long, long long, -0x1p63f, 0x1p63f, 64, 1) \
    RUNG_CONVERSION(type, u64, long long, long long, -0x1p63f, 0x1p63f, 64, 0)

RUNG_TWINS(float, __FLT_MIN__)
RUNG_TWINS(double, __DBL_MIN__)

RUNG_TWIN float rung_narrow(double value) {
    float result = value, size = __builtin_fabsf(result);
    if (!(size < __builtin_inff() && (size >= __FLT_MIN__ || value == 0))) {
        rung_flag_narrowing(result, value);
    }
    return result;
}

#ifdef __cplusplus
}
#endif
