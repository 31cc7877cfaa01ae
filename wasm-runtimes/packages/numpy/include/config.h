// What numpy's own build would find out. It has stand-ins for the complex functions that are not
// named here, and those raise floating-point flags where the C library's would not.
#define HAVE_LDOUBLE_IEEE_QUAD_LE 1
#define HAVE__THREAD 1
#define HAVE___BUILTIN_BSWAP32 1
#define HAVE___BUILTIN_BSWAP64 1
#define HAVE___BUILTIN_EXPECT 1
#define HAVE___BUILTIN_ISFINITE 1
#define HAVE___BUILTIN_ISINF 1
#define HAVE___BUILTIN_ISNAN 1
#define HAVE___BUILTIN_MUL_OVERFLOW 1
