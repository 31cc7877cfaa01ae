"""Fits pybind11's headers, in the folder argv[1], to wasm and to its numpy.

pybind11 declares numpy's structs and functions for itself, and takes `npy_intp` to be as wide as a
pointer. Here shapes and strides have 64 bits, as has numpy's `long`.
"""

import sys

from edits import apply

WIDE = "long long"

EDITS = {
    "numpy.h": [
        (r"Py_intptr_t(?= (const )?\*)", WIDE, 7),
        (r"ssize_t(?= (elsize|alignment|\*dimensions|\*strides);)", WIDE, 4),
        (r"(?<=const )ssize_t(?= \*)", WIDE, 9),
        (r"(?<=any_container<)ssize_t", WIDE, 2),
        (r"(?<=int(?:32|64)_t, )((?:unsigned )?)long,", rf"\1{WIDE},", 4),
        (r"(?<=sizeof\()((?:unsigned )?)long\)", rf"\1{WIDE})", 6),
    ],
    # A buffer's strides stay narrow, so these two functions serve both widths.
    "buffer_info.h": [
        (r"^(?=inline .* [cf]_strides\()", "template <typename Size = ssize_t> ", 2),
        (r"ssize_t(?=> [cf]_strides\(|> strides\(ndim, |> &shape, ssize_t itemsize)", "Size", 6),
    ],
    # A number that fits x86-64's `ssize_t` may not fit here. The message also lists each signature,
    # in words that differ between the releases of pybind11 that made the wheels.
    "pybind11.h": [
        (
            r"(?=std::string msg = std::string\(overloads->name\))",
            'rung_climb("a native function that refuses its arguments needs Linux");',
            1,
        )
    ],
    # There is one thread, and no `std::mutex`.
    "detail/internals.h": [(r"^.*\bpp_set_mutex_\b.*$", "", 4)],
}

if __name__ == "__main__":
    apply(sys.argv[1], EDITS)
