// bash calls setjmp for every arithmetic expression, test, `eval` and call of a shell function.

#include "segments.h"

IN_SEGMENT(long, evalexp, (long text, int flags, long valid), 3, text, flags, valid)
IN_SEGMENT(int, test_command, (int count, long operands), 2, count, operands)
IN_SEGMENT(int, evalstring, (long text, long file, int flags), 3, text, file, flags)
IN_SEGMENT(int, execute_function,
           (long function, long list, int flags, long closed, int is_async, int is_subshell), 6,
           function, list, flags, closed, is_async, is_subshell)
