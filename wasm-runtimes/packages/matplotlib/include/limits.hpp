// What recipe/mend.py makes matplotlib call, to answer as on x86-64 Linux or else climb.
#pragma once

#include <climits>
#include <cstdlib>
#include <wide.h>

namespace rung {

// Precedes an allocation whose size is a product that a 32-bit `size_t` may not hold.
inline void check_size(double bytes) {
    if (bytes > INT_MAX) {
        rung_climb("an image of 2 GiB or more needs 64 bits");
    }
}

// x86-64 converts to 64 bits and keeps the low half, so a negative number wraps round.
inline unsigned to_unsigned(double value) {
    return static_cast<unsigned>(static_cast<long long>(value));
}

inline bool has_display() {
    if (std::getenv("DISPLAY") || std::getenv("WAYLAND_DISPLAY")) {
        rung_climb("a display needs a Linux kernel");
    }
    return false;
}

} // namespace rung
