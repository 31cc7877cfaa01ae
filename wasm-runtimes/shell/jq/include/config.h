// What the `configure` scripts of jq and Oniguruma find on Linux. recipe/generate.py lists the
// functions of libm.

#pragma once

#define _GNU_SOURCE 1
#define IEEE_8087 1
#define USE_DECNUM 1

#define SIZEOF_INT 4
#define SIZEOF_LONG 8
#define SIZEOF_LONG_LONG 8
#define SIZEOF_VOIDP 8

#define HAVE_ALLOCA 1
#define HAVE_ALLOCA_H 1
#define HAVE_ATEXIT 1
#define HAVE_GETENTROPY 1
#define HAVE_GETTIMEOFDAY 1
#define HAVE_GMTIME 1
#define HAVE_GMTIME_R 1
#define HAVE_INTTYPES_H 1
#define HAVE_ISATTY 1
#define HAVE_LIBONIG 1
#define HAVE_LOCALTIME 1
#define HAVE_LOCALTIME_R 1
#define HAVE_MEMMEM 1
#define HAVE_PTHREAD 1
#define HAVE_PTHREAD_KEY_CREATE 1
#define HAVE_PTHREAD_ONCE 1
#define HAVE_SETENV 1
#define HAVE_SETLOCALE 1
#define HAVE_STDINT_H 1
#define HAVE_STRFTIME 1
#define HAVE_STRPTIME 1
#define HAVE_SYS_TIME_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_TIMEGM 1
#define HAVE_TM_TM_GMT_OFF 1
#define HAVE_UNISTD_H 1
