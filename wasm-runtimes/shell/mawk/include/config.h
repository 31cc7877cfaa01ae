// What mawk's `configure` finds on Linux.

#pragma once

#define SYSTEM_NAME "linux-gnu"
#define LOCALE 1
#define LOCAL_REGEXP 1
#define OPT_TRACE 0
#define GCC_NORETURN __attribute__((noreturn))
#define GCC_UNUSED

#define NAME_RANDOM "srandom/random"
#define MAWK_RAND_MAX INT_MAX
#define mawk_rand random
#define mawk_srand srandom

#define SIZEOF_DOUBLE 8
#define SIZEOF_FLOAT 4
#define SIZEOF_INT64_T 8
#define SIZEOF_LONG 8
#define SIZEOF_LONG_LONG 8
#define SIZE_T_STDDEF_H 1
#define STDC_HEADERS 1
#define DECL_ENVIRON 1

#define HAVE_CLOCK_GETTIME 1
#define HAVE_ENVIRON 1
#define HAVE_ERRNO_H 1
#define HAVE_FCNTL_H 1
#define HAVE_FORK 1
#define HAVE_FSEEKO 1
#define HAVE_FSTAT 1
#define HAVE_INT64_T 1
#define HAVE_INTTYPES_H 1
#define HAVE_ISINF 1
#define HAVE_ISNAN 1
#define HAVE_LIMITS_H 1
#define HAVE_LONG_LONG 1
#define HAVE_MEMORY_H 1
#define HAVE_MKTIME 1
#define HAVE_PIPE 1
#define HAVE_REAL_PIPES 1
#define HAVE_SIGACTION 1
#define HAVE_SIGACTION_SA_SIGACTION 1
#define HAVE_STDINT_H 1
#define HAVE_STDLIB_H 1
#define HAVE_STRFTIME 1
#define HAVE_STRINGS_H 1
#define HAVE_STRING_H 1
#define HAVE_SYS_STAT_H 1
#define HAVE_SYS_TYPES_H 1
#define HAVE_SYS_WAIT_H 1
#define HAVE_TSEARCH 1
#define HAVE_UINT64_T 1
#define HAVE_UNISTD_H 1
#define HAVE_WAIT 1
