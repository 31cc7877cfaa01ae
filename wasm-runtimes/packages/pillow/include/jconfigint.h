// What libjpeg-turbo's own build would find out, and only the library itself reads.
#pragma once

#define BUILD ""
#define PACKAGE_NAME "libjpeg-turbo"
#define VERSION ""
#define INLINE inline __attribute__((always_inline))
#define FALLTHROUGH __attribute__((fallthrough));
#define THREAD_LOCAL
#define SIZEOF_SIZE_T 4
#define HAVE_BUILTIN_CTZL
