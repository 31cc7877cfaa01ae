// dash calls setjmp for the redirections of every command, and for every builtin and shell function.

#include "segments.h"

IN_SEGMENT(int, evalbltin, (long code, int argc, long argv, int flags), 4, code, argc, argv, flags)
IN_SEGMENT(int, evalfun, (long code, int argc, long argv, int flags), 4, code, argc, argv, flags)
IN_SEGMENT(int, redirectsafe, (long redirections, int flags), 2, redirections, flags)
