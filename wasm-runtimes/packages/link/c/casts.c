// Climbs when code that is compiled with CHECKED_CASTS converts a float to an integer too small for it.
//
// C leaves the result open, and x86's is not wasm's.

#include <hooks.h>
#include <stdlib.h>

_Noreturn void __ubsan_handle_float_cast_overflow_minimal_abort(void) {
    rung_climb("a float that is out of an integer's range needs x86");
    abort();
}
