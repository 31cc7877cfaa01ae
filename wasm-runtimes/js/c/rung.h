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

// If the host has interrupted, ends a job as SIGINT would, or has a cell stop at its next step.
void rung_check_interrupt(void);
// Has the engine call the interrupt handler at its next step.
void rung_poll_soon(JSContext *context);
// Forgets the promises' callbacks that are due.
void rung_drop_microtasks(JSContext *context);
// V8's words for one of the engine's messages, if they are certain.
enum { MESSAGE_ROOM = 160 };
const char *rung_as_v8_says(const char *message, char room[MESSAGE_ROOM]);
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
