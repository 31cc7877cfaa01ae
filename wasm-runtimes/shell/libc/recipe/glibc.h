// What glibc's own files expect of the library around them. It comes before each of them.

#include <alloca.h>
#include <errno.h>
#include <getopt.h>
#include <langinfo.h>
#include <rung.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define _LIBC 1
#define __USE_GNU 1

#define __GNUC_PREREQ(major, minor) ((major) <= 4)
#define __glibc_likely(condition) __builtin_expect(condition, 1)
#define __glibc_unlikely(condition) __builtin_expect(condition, 0)
#define __always_inline inline __attribute__((always_inline))
#define __attribute_maybe_unused__ __attribute__((unused))
#define __attribute_noinline__ __attribute__((noinline))
#define __attribute_warn_unused_result__
#define __attr_access(how)
#define __nonnull(parameters)
#define __errordecl(name, message) void name(void)
#define __getopt_argv_const const
#define __set_errno(value) (errno = (value))
#define FLEXIBLE_ARRAY_MEMBER
#define attribute_hidden
#define weak_function
#define _GL_UNUSED
#define DIAG_PUSH_NEEDS_COMMENT
#define DIAG_POP_NEEDS_COMMENT
#define DIAG_IGNORE_NEEDS_COMMENT(version, warning)
#define DIAG_IGNORE_Os_NEEDS_COMMENT(version, warning)
#define __libc_use_alloca(size) 0

// Symbols have no versions here.
#define weak_alias(old, new) extern __typeof(old) new __attribute__((weak, alias(#old)));
#define versioned_symbol(library, old, new, version) weak_alias(old, new)
#define SHLIB_COMPAT(library, first, last) 0
#define libc_hidden_def(name)
#define libc_hidden_proto(name)
#define libc_hidden_ver(name, alias)

#define __libc_lock_define(storage, name)
#define __libc_lock_init(lock) ((void)0)
#define __libc_lock_lock(lock) ((void)0)
#define __libc_lock_unlock(lock) ((void)0)
#define _IO_flockfile(stream) ((void)0)
#define _IO_funlockfile(stream) ((void)0)
#define __libc_fatal(message) abort()

// The image has no translations.
#define _(message) (message)
#define __dcgettext(domain, message, category) (message)

#define getenv __rung_getenv
#define __btowc btowc
#define __fxprintf_nocancel fprintf
#define __iswalnum iswalnum
#define __iswctype iswctype
#define __mbrtowc mbrtowc
#define __mbsrtowcs mbsrtowcs
#define __mempcpy mempcpy
#define __snprintf snprintf
#define __strnlen strnlen
#define __towlower towlower
#define __towupper towupper
#define __wcrtomb wcrtomb
#define __wcscat wcscat
#define __wcslen wcslen
#define __wctype wctype
#define _ISCTYPE(byte, type) iswctype(btowc(byte), type)
#define __wmemchr wmemchr
#define __wmemcmp wmemcmp
#define __wmempcpy(to, from, count) (wmemcpy(to, from, count) + (count))

// C and C.UTF-8 have no rules of collation. Their sequence is that of the first 256 code points.
#define _NL_CURRENT_WORD(category, item) 0
#define _NL_CURRENT(category, item) locale##item
#define locale_NL_CTYPE_CODESET_NAME nl_langinfo(CODESET)
#define locale_NL_COLLATE_COLLSEQMB byte_sequence
#define locale_NL_COLLATE_COLLSEQWC ((const char *)wide_sequence)
#define locale_NL_COLLATE_EXTRAMB ""
#define locale_NL_COLLATE_EXTRAWC ""
#define locale_NL_COLLATE_INDIRECTMB ""
#define locale_NL_COLLATE_INDIRECTWC ""
#define locale_NL_COLLATE_SYMB_EXTRAMB ""
#define locale_NL_COLLATE_SYMB_TABLEMB ""
#define locale_NL_COLLATE_TABLEMB ""
#define locale_NL_COLLATE_TABLEWC ""
#define locale_NL_COLLATE_WEIGHTMB ""
#define locale_NL_COLLATE_WEIGHTWC ""
// What looks a character up in those rules.
#define findidx(...) 0
#define findidxwc(...) 0

// The callers have variables of the tables' own names.
#define collseqmb byte_sequence
#define collseqwc wide_sequence
#include <locale/C-collate-seq.c>
#undef collseqmb
#undef collseqwc

uint32_t __collseq_table_lookup(const char *table, uint32_t character);
