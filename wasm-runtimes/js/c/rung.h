// What the C files share.
#pragma once

#include <string.h>

#include "host.h"
#include "quickjs.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
// Declares a function that the library can call.
#define NATIVE(name) static JSValue name(JSContext *context, JSValue self, int count, JSValue *args)

static inline _Noreturn void rung_climb(const char *reason) {
    host_climb(reason, strlen(reason));
}

// Ends the job as SIGINT would, if the host has interrupted it.
void rung_check_interrupt(void);
// Calls one of the library's hooks with up to two arguments, which it consumes.
JSValue rung_call_hook(JSContext *context, const char *name, JSValue first, JSValue second);

// Each adds its functions to the object that the library knows as `host`.
void rung_add_engine(JSContext *context, JSValue host);
void rung_add_files(JSContext *context, JSValue host);

// Whether the last digit of `number` must go up, once printf has rounded it to `digits` decimals in
// the `format` %f or %e.
int rung_rounds_up(double number, int digits, const char *format);
// Writes a finite number in another radix than ten, as V8 does. Gives where it starts in `room`.
enum { RADIX_ROOM = 2200 };
char *rung_in_radix(double number, int radix, char room[RADIX_ROOM]);
