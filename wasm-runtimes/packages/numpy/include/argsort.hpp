// Stands in for x86's SIMD argsort. Only where no two values are equal is there one right answer.
#pragma once

#include <algorithm>
#include <functional>

template <typename T> bool rung_argsort(const T *values, long long *order, long long count) {
    auto before = [values](long long left, long long right) {
        T a = values[left], b = values[right];
        return a < b || (b != b && a == a);
    };
    std::sort(order, order + count, before);
    if (std::adjacent_find(order, order + count, std::not_fn(before)) != order + count) {
        rung_unordered("an unstable argsort of equal values");
    }
    return true;
}
