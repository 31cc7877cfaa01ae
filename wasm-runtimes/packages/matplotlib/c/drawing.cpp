// The modules that draw and measure paths, with Agg. As one file they compile pybind11 once.

#include <limits.hpp>

#include <src/_backend_agg.cpp>
#include <src/_backend_agg_wrapper.cpp>
#include <src/_path_wrapper.cpp>
#include <src/py_converters.cpp>

#include <src/agg_bezier_arc.cpp>
#include <src/agg_curves.cpp>
#include <src/agg_image_filters.cpp>
#include <src/agg_trans_affine.cpp>
#include <src/agg_vcgen_contour.cpp>
#include <src/agg_vcgen_dash.cpp>
#include <src/agg_vcgen_stroke.cpp>
#include <src/agg_vpgen_segmentator.cpp>
