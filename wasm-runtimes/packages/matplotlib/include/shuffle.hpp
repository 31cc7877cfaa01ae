// The shuffle that the wheel has from GCC 10. The C++ standard leaves the order to each library.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

namespace rung {

// Draws a number below `count`, which is less than 2 to the 32nd.
inline uint64_t draw_below(uint64_t count, std::mt19937 &generator) {
    uint64_t share = UINT32_MAX / count;
    for (;;) {
        uint64_t number = generator() / share;
        if (number < count) {
            return number;
        }
    }
}

template <typename Iterator> void shuffle(Iterator items, Iterator end, std::mt19937 &generator) {
    uint64_t count = end - items;
    // Where one draw has bits enough for two places, an even number of items is placed in pairs.
    uint64_t first_paired = count * count > UINT32_MAX ? count : 2 - count % 2;
    uint64_t next = 1;
    for (; next < first_paired && next < count; next++) {
        std::iter_swap(items + next, items + draw_below(next + 1, generator));
    }
    for (; next < count; next += 2) {
        uint64_t places = draw_below((next + 1) * (next + 2), generator);
        std::iter_swap(items + next, items + places / (next + 2));
        std::iter_swap(items + next + 1, items + places % (next + 2));
    }
}

} // namespace rung
