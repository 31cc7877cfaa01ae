// Two routines as LAPACK 3.12 has them, where the older one in numpy's source would change the order
// of eigenvalues or the signs of vectors. numpy calls LAPACK only with doubles.

#include <algorithm>
#include <cmath>
#include <complex>

namespace {

// Powers of two keep scaling exact, and these bounds keep it from overflowing.
constexpr double SMALL = 0x1p-969, LARGE = 0x1p969;

// Permutes and scales a matrix so that rows and columns weigh alike. LAPACK counts from one.
template <typename T> class Balancer {
    T *items;
    int size, step, low = 0, high;
    double *record;

    T &at(int row, int column) { return items[row + column * step]; }

    // Whether, within the part that is left, a row or a column has nothing off the diagonal.
    bool is_isolated(int index, bool is_row) {
        for (int other = low; other <= high; other++) {
            if (other != index && (is_row ? at(index, other) : at(other, index)) != 0.0) {
                return false;
            }
        }
        return true;
    }

    void move(int from, int to) {
        record[to] = from + 1;
        for (int i = 0; i <= high; i++) {
            std::swap(at(i, from), at(i, to));
        }
        for (int j = low; j < size; j++) {
            std::swap(at(from, j), at(to, j));
        }
    }

    void permute() {
        for (int before = size; before != high;) {
            before = high;
            for (int row = high; row >= 0; row--) {
                if (is_isolated(row, true)) {
                    move(row, high);
                    if (high == 0) {
                        return;
                    }
                    high--;
                }
            }
        }
        for (int before = -1; before != low;) {
            before = low;
            for (int column = low; column <= high; column++) {
                if (is_isolated(column, false)) {
                    move(column, low);
                    low++;
                }
            }
        }
    }

    // Gives whether it was worth it.
    bool scale(int index) {
        double column = 0, row = 0, factor = 1;
        for (int other = low; other <= high; other++) {
            column = std::hypot(column, std::abs(at(other, index)));
            row = std::hypot(row, std::abs(at(index, other)));
        }
        if (std::min(column, row) < SMALL || !(column + row < LARGE)) {
            return false;
        }
        double before = column + row;
        for (; column < row / 2; column *= 2, row /= 2) {
            factor *= 2;
        }
        for (; column / 2 >= row; column /= 2, row *= 2) {
            factor /= 2;
        }
        double total = record[index] * factor;
        if (column + row >= 0.95 * before || total < SMALL || total > LARGE) {
            return false;
        }
        record[index] = total;
        for (int j = low; j < size; j++) {
            at(index, j) /= factor;
        }
        for (int i = 0; i <= high; i++) {
            at(i, index) *= factor;
        }
        return true;
    }

  public:
    Balancer(T *items, int size, int step, double *record)
        : items(items), size(size), step(step), high(size - 1), record(record) {}

    void run(int *first, int *last) {
        permute();
        std::fill(record + low, record + high + 1, 1);
        for (bool has_changed = true; has_changed;) {
            has_changed = false;
            for (int index = low; index <= high; index++) {
                has_changed |= scale(index);
            }
        }
        *first = low + 1, *last = high + 1;
    }
};

}

// Their one caller always asks for both steps.
#define BALANCE(name, T) \
    int name(char *, int *size, T *items, int *step, int *first, int *last, double *record, \
             int *status) { \
        Balancer(items, *size, *step, record).run(first, last); \
        return *status = 0; \
    }

extern "C" {
BALANCE(dgebal_, double)
BALANCE(zgebal_, std::complex<double>)

// A plane rotation, whose cosine is never negative.
int dlartg_(const double *f, const double *g, double *cosine, double *sine, double *length) {
    double x = *f, y = *g;
    if (y == 0) {
        *cosine = 1, *sine = 0, *length = x;
        return 0;
    }
    double size = std::sqrt(x * x + y * y);
    if (!(size > 1e-150 && size < 1e150)) {
        size = std::hypot(x, y);
    }
    *length = x < 0 ? -size : size;
    *cosine = std::abs(x) / size;
    *sine = y / *length;
    return 0;
}
}
