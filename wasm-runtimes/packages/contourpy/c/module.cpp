// contourpy's module as one file, so that pybind11 is compiled once.

#include <no_threads.h>

#include <src/chunk_local.cpp>
#include <src/contour_generator.cpp>
#include <src/converter.cpp>
#include <src/fill_type.cpp>
#include <src/line_type.cpp>
#include <src/mpl2005.cpp>
#include <src/outer_or_hole.cpp>
#include <src/serial.cpp>
#include <src/threaded.cpp>
#include <src/util.cpp>
#include <src/wrap.cpp>
#include <src/z_interp.cpp>

// The older algorithms come last, since each gives the others' macros a meaning of its own.
#include <src/mpl2014.cpp>
#include <src/mpl2005_original.cpp>
