// What the configure scripts of libxml2 and libxslt would find out, and what the two libraries call
// in place of the C library's functions.
#pragma once

#include <iconv.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define HAVE_CLOCK_GETTIME 1
#define HAVE_CTYPE_H 1
#define HAVE_ERRNO_H 1
#define HAVE_FCNTL_H 1
#define HAVE_FLOAT_H 1
#define HAVE_GMTIME_R 1
#define HAVE_INTTYPES_H 1
#define HAVE_LIMITS_H 1
#define HAVE_LOCALE_H 1
#define HAVE_LOCALTIME_R 1
#define HAVE_MATH_H 1
#define HAVE_STAT 1
#define HAVE_STDARG_H 1
#define HAVE_STDINT_H 1
#define HAVE_STDLIB_H 1
#define HAVE_STRING_H 1
#define HAVE_STRXFRM_L 1
#define HAVE_SYS_STAT_H 1
#define HAVE_SYS_TIME_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_TIME 1
#define HAVE_TIME_H 1
#define HAVE_UNISTD_H 1
#define HAVE_VA_COPY 1
#define ICONV_CONST

// c/encodings.c
iconv_t rung_iconv_open(const char *to, const char *from);
size_t rung_iconv(iconv_t converter, char **in, size_t *in_left, char **out, size_t *out_left);
#define iconv_open rung_iconv_open
#define iconv rung_iconv

// c/files.c
FILE *rung_fopen(const char *path, const char *mode);
#define fopen rung_fopen

// c/limits.c
_Noreturn void rung_xml_climb(const char *reason);
#define CLIMB(type, reason) (rung_xml_climb(reason), (type)0)
#define clock_gettime(clock, time) CLIMB(int, "the profile of an XSLT needs Linux's clock")
#define dup(descriptor) CLIMB(int, "XML on a standard stream needs a Linux kernel")
#define newlocale(mask, name, base) CLIMB(locale_t, "sorting by a language needs glibc's locales")
#define rand() CLIMB(int, "EXSLT's random numbers need glibc's generator")
#define time(place) CLIMB(time_t, "EXSLT's date and time need Linux's clock")
