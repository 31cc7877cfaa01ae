// Printing numbers, where the engine on WASI would differ from V8.

#include <math.h>
#include <stdio.h>

#include "rung.h"

// printf rounds a tie to the even digit, and JavaScript away from zero.
int rung_rounds_up(double number, int digits, const char *format) {
    // A double has at most 1074 decimals. Most numbers show within 20 that they are no tie.
    static const int extras[] = {20, 1100};
    char exact[1600];
    for (size_t i = 0; i < COUNT(extras); i++) {
        snprintf(exact, sizeof exact, format, digits + extras[i], number);
        const char *rest = strchr(exact, '.') + 1 + digits;
        char last = rest[digits == 0 ? -2 : -1];
        if (last % 2 != 0 || rest[0] != '5' || strspn(rest + 1, "0") != (size_t)extras[i] - 1) {
            return 0;
        }
    }
    return 1;
}

static const char DIGITS[] = "0123456789abcdefghijklmnopqrstuvwxyz";

// Writes digits until they tell `fraction` from its neighbours. Gives the carry.
static int write_fraction(double fraction, double error, int radix, char *point) {
    char *end = point;
    for (*end++ = '.'; fraction >= error;) {
        fraction *= radix, error *= radix;
        int digit = fraction;
        *end++ = DIGITS[digit];
        fraction -= digit;
        if ((fraction > 0.5 || (fraction == 0.5 && digit % 2)) && fraction + error > 1) {
            while (end[-1] == DIGITS[radix - 1]) {
                end--;
            }
            if (end - 1 == point) {
                *point = 0;
                return 1;
            }
            end[-1] = strchr(DIGITS, end[-1])[1];
            break;
        }
    }
    *(end - 1 == point ? point : end) = 0;
    return 0;
}

char *rung_in_radix(double number, int radix, char room[RADIX_ROOM]) {
    double size = fabs(number), whole = floor(size);
    double error = fmax((nextafter(size, INFINITY) - size) / 2, nextafter(0, 1));
    char *start = room + RADIX_ROOM / 2;
    whole += write_fraction(size - whole, error, radix, start);
    for (; whole / radix >= 0x1p53; whole /= radix) {
        *--start = '0';
    }
    do {
        double digit = fmod(whole, radix);
        *--start = DIGITS[(int)digit];
        whole = (whole - digit) / radix;
    } while (whole > 0);
    if (number < 0) {
        *--start = '-';
    }
    return start;
}
