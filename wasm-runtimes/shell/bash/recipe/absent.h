
// What Debian's build found, and rung's C library lacks.

// The image has no translation of bash's messages.
#undef ENABLE_NLS
// It only stands in for getrandom, which does not fail.
#undef HAVE_ARC4RANDOM
// c/absent.c has what readline would take from it.
#undef HAVE_TERMCAP_H
#undef HAVE_TERMIO_H
