// The modules for fonts, triangles and the display. As one file they compile pybind11 once.

#include <limits.hpp>
#include <shuffle.hpp>

#define FREETYPE_BUILD_TYPE "system"
#include <src/ft2font_wrapper.cpp>
#include <src/ft2font.cpp>

#include <src/_c_internal_utils.cpp>

// `_path` has another class of this name, and the link would merge the two.
#define XY TriangulationXY
#include <src/tri/_tri.cpp>
#include <src/tri/_tri_wrapper.cpp>

// qhull's headers come last, for their many macros.
#define MPL_DEVNULL /dev/null
#include <src/_qhull_wrapper.cpp>
