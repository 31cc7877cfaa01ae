// The little of CBLAS that numpy's `dot` and `matmul` call. Its own loops are many times slower.

#include <algorithm>
#include <cmath>
#include <type_traits>

extern "C" void rung_flag_sum(double result, double a, double b);
extern "C" void rung_flag_product(double result, double a, double b);

namespace {

enum { ROW_MAJOR = 101, AS_IT_IS = 111 };
// A tile of the result stays in registers, and a block of the left factor in the cache.
enum { TILE = 4, BLOCK = 128 };

template <typename T> struct Matrix {
    T *start;
    long down, across;

    T &operator()(long row, long column) const { return start[row * down + column * across]; }
    Matrix transposed() const { return {start, across, down}; }
};

template <typename T> Matrix<T> matrix(T *start, int order, int form, int step) {
    bool is_by_rows = (order == ROW_MAJOR) == (form == AS_IT_IS);
    return is_by_rows ? Matrix<T>{start, step, 1} : Matrix<T>{start, 1, step};
}

// Adds to `c` the share of one block of `a`, for the `WIDTH` columns from `column`.
template <int WIDTH, typename T>
void add_block(Matrix<T> a, Matrix<T> b, Matrix<T> c, int rows, int depth, int column) {
    T panel[BLOCK][WIDTH];
    for (int p = 0; p < depth; p++) {
        for (int j = 0; j < WIDTH; j++) {
            panel[p][j] = b(p, column + j);
        }
    }
    for (int row = 0; row < rows; row += TILE) {
        T sums[TILE][WIDTH] = {};
        for (int p = 0; p < depth; p++) {
#pragma unroll
            for (int i = 0; i < TILE; i++) {
                T factor = a(std::min(row + i, rows - 1), p);
#pragma unroll
                for (int j = 0; j < WIDTH; j++) {
                    sums[i][j] += factor * panel[p][j];
                }
            }
        }
#pragma unroll
        for (int i = 0; i < TILE; i++) {
            for (int j = 0; j < WIDTH && row + i < rows; j++) {
                c(row + i, column + j) += sums[i][j];
            }
        }
    }
}

// Works out again an item that is not finite, for the flags that it raises.
template <typename T> void flag(Matrix<T> a, Matrix<T> b, int row, int column, int depth) {
    if constexpr (std::is_floating_point_v<T>) {
        T sum = 0;
        for (int p = 0; p < depth && !std::isnan(sum); p++) {
            T product = a(row, p) * b(p, column);
            if (!std::isfinite(product)) {
                rung_flag_product(product, a(row, p), b(p, column));
            }
            rung_flag_sum(sum + product, sum, product);
            sum += product;
        }
    } else {
        rung_climb("a complex product that is not finite needs BLAS");
    }
}

// numpy always asks for the plain product: its `alpha` is one, and its `beta` is zero.
template <typename T> void multiply(Matrix<T> a, Matrix<T> b, Matrix<T> c, int m, int n, int k) {
    for (int top = 0; top < m; top += BLOCK) {
        int rows = std::min<int>(BLOCK, m - top);
        auto each = [&](auto visit) {
            for (int i = top; i < top + rows; i++) {
                for (int j = 0; j < n; j++) {
                    visit(i, j);
                }
            }
        };
        each([&](int i, int j) { c(i, j) = 0; });
        for (int p = 0; p < k; p += BLOCK) {
            Matrix<T> left = a, right = b, result = c;
            left.start = &a(top, p), right.start = &b(p, 0), result.start = &c(top, 0);
            int depth = std::min<int>(BLOCK, k - p), column = 0;
            for (; column + TILE <= n; column += TILE) {
                add_block<TILE>(left, right, result, rows, depth, column);
            }
            for (; column < n; column++) {
                add_block<1>(left, right, result, rows, depth, column);
            }
        }
        each([&](int i, int j) {
            if (c(i, j) - c(i, j) != T(0)) {
                flag(a, b, i, j, k);
            }
        });
    }
}

// `Wide` keeps a long sum of floats accurate.
template <typename Wide, typename T>
T dot(int n, T *x, int x_step, T *y, int y_step, bool conjugates) {
    Wide sum = 0;
    for (int i = 0; i < n; i++) {
        T factor = x[i * x_step];
        if constexpr (!std::is_floating_point_v<T>) {
            factor = conjugates ? ~factor : factor;
        }
        sum += factor * y[i * y_step];
    }
    T result = sum;
    if (result - result != T(0)) {
        flag<T>({x, 0, x_step}, {y, y_step, 0}, 0, 0, n);
    }
    return result;
}

}

// A real factor is passed as it is, and a complex one by its address.
#define PRODUCTS(letter, T, Factor, value) \
    void cblas_##letter##gemm(int order, int a_form, int b_form, int m, int n, int k, Factor, \
                              T *a, int a_step, T *b, int b_step, Factor, T *c, int c_step) { \
        multiply(matrix(a, order, a_form, a_step), matrix(b, order, b_form, b_step), \
                 matrix(c, order, AS_IT_IS, c_step), m, n, k); \
    } \
    void cblas_##letter##gemv(int order, int form, int m, int n, Factor, T *a, int a_step, T *x, \
                              int x_step, Factor, T *y, int y_step) { \
        multiply<T>(matrix(a, order, form, a_step), {x, x_step, 0}, {y, y_step, 0}, \
                    form == AS_IT_IS ? m : n, 1, form == AS_IT_IS ? n : m); \
    } \
    void cblas_##letter##syrk(int order, int, int form, int n, int k, Factor, T *a, int a_step, \
                              Factor, T *c, int c_step) { \
        Matrix<T> left = matrix(a, order, form, a_step); \
        multiply(left, left.transposed(), matrix(c, order, AS_IT_IS, c_step), n, n, k); \
    } \
    void cblas_##letter##axpy(int n, Factor factor, T *x, int x_step, T *y, int y_step) { \
        for (int i = 0; i < n; i++) { \
            y[i * y_step] += (value) * x[i * x_step]; \
        } \
    }

#define REAL(letter, T) \
    PRODUCTS(letter, T, T, factor) \
    T cblas_##letter##dot(int n, T *x, int x_step, T *y, int y_step) { \
        return dot<double>(n, x, x_step, y, y_step, false); \
    }

#define COMPLEX(letter, T) \
    PRODUCTS(letter, T, T *, *factor) \
    void cblas_##letter##dotu_sub(int n, T *x, int x_step, T *y, int y_step, T *result) { \
        *result = dot<_Complex double>(n, x, x_step, y, y_step, false); \
    } \
    void cblas_##letter##dotc_sub(int n, T *x, int x_step, T *y, int y_step, T *result) { \
        *result = dot<_Complex double>(n, x, x_step, y, y_step, true); \
    }

extern "C" {
REAL(s, float)
REAL(d, double)
COMPLEX(c, _Complex float)
COMPLEX(z, _Complex double)
}
