// Sums one block of numpy's pairwise summation, in its order, without checking each step for flags.

#include <math.h>

enum { LANES = 8 };

typedef double Lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(1)));

// Returns whether `sum` is finite. Only then is it certain that no step has raised a flag.
int rung_sum_block(const char *start, int count, double *sum) {
    const double *values = (const double *)start;
    Lanes part = *(const Lanes *)values;
    int done = LANES;
    for (; done + LANES <= count; done += LANES) {
        part += *(const Lanes *)(values + done);
    }
    double first_half = (part[0] + part[1]) + (part[2] + part[3]);
    double second_half = (part[4] + part[5]) + (part[6] + part[7]);
    double total = first_half + second_half;
    for (; done < count; done++) {
        total += values[done];
    }
    *sum = total;
    return isfinite(total);
}
