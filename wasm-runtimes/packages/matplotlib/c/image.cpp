// The module that resamples images. It cannot share a file with drawing.cpp, since it has Agg's
// headers leave out the clipping of grey values.

#include <limits.hpp>

#include <src/_image_wrapper.cpp>
