// For musl's maths library: `long double` has x87's precision, but is laid out as a quad.

#undef LDBL_MANT_DIG
#define LDBL_MANT_DIG 113
