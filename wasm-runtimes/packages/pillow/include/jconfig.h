// What libjpeg-turbo's own build would find out. The version is that of the one in Pillow's wheel.
#pragma once

#define JPEG_LIB_VERSION 62
#define LIBJPEG_TURBO_VERSION 3.1.1
#define LIBJPEG_TURBO_VERSION_NUMBER 3001001
#define BITS_IN_JSAMPLE 8
#define D_ARITH_CODING_SUPPORTED 1
