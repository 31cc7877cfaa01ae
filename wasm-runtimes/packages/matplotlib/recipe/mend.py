"""Edits the sources of matplotlib, Agg and qhull where wasm would show.

The functions that the edits call are in the folder `include`.
"""

from pathlib import Path

from edits import Edit, apply
from widen import widen_files

# FreeType's `long` has 64 bits.
WIDENED = ["ft2font.cpp", "ft2font.h", "ft2font_wrapper.cpp"]


def before(pattern: str, statement: str) -> Edit:
    """Puts a statement ahead of the one that starts with `pattern`."""
    return rf"(?={pattern})", f"{statement}; ", 1


MATPLOTLIB = {
    "src/_backend_agg.cpp": [
        before(r"pixBuffer = new", "rung::check_size(4.0 * width * height)"),
        before(r"hatch_size = ", "rung::check_size(4 * dpi * dpi)"),
    ],
    "src/_c_internal_utils.cpp": [(r"(?<=#else\n    return )true", "rung::has_display()", 2)],
    # A linked module's static variables are set before there is an interpreter, so the members of
    # its enums become Python's objects only as it is imported.
    "src/_enums.h": [
        before(r"auto bind_enums", "std::vector<std::function<void()>> declarations"),
        before(r"for \(auto& \[py_name", "for (auto &declare: declarations) declare()"),
        (r"py::gil_scoped_acquire gil;", "", 1),
        (r"p11x::enums\[py_name\] = .*;", r"declarations.push_back([=] { \g<0> });", 1),
    ],
    "src/_image_wrapper.cpp": [(r"py::ssize_t(?= \*dims| mesh_dims)", "long long", 2)],
    # FreeType has no parts here for coloured glyphs or for old formats, and less memory.
    "src/ft2font.cpp": [
        before(r"char const\* s = ft_error_string", 'rung_climb("a font\'s error needs Linux")'),
        before(
            r"hinting_factor = hinting_factor_",
            'if (FT_HAS_COLOR(face)) rung_climb("a font in colour needs Linux")',
        ),
        before(r"size_t numBytes", "rung::check_size(1.0 * width * height)"),
        (r"\(FT_UInt\)(\(dpi [^)]*\)|dpi)", r"rung::to_unsigned(\1)", 2),
    ],
    "src/tri/_tri.cpp": [(r"std(?=::shuffle)", "rung", 1)],
    "extern/agg24-svn/include/agg_basics.h": [
        (r"(?<=return )unsigned(?=\((floor|ceil|v))", "rung::to_unsigned", 8)
    ],
}

# qhull reads the clocks only for its reports, and WASI has none for CPU time.
QHULL = {
    "user_r.h": [(r"\(\(unsigned long\)clock\(\)\)", "0UL", 4)],
    "global_r.c": [(r"\(int\)time\(&timedata\)", "1", 2)],
}


def main() -> None:
    widen_files(Path("source/src", name) for name in WIDENED)
    apply("source", MATPLOTLIB)
    apply("qhull/src/libqhull_r", QHULL)


if __name__ == "__main__":
    main()
