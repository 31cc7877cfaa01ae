// The module's two entry points, and `host`, through which the library reaches the outside.

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>
#include <wasi/libc.h>

#include "rung.h"

// Past the descriptors that a program can have. src/host/descriptors.rs has the same.
enum { ROOT_FD = 1024, INTERRUPTED = 130 };

int rung_is_serving;
// The host interrupts by setting these bits in these words. The linker exports the table's address.
uintptr_t rung_interrupt_words[6];
static volatile uint32_t is_interrupted;
// Whether an interrupt leaves the interpreter standing, and how many hooks it must wait for.
static int is_session, hooks_running;
// The processor clock's milliseconds at which the job climbs, unless it is zero.
static double patience;
static JSContext *realm;
// What lib/main.js exports.
static JSValue hooks;

void rung_check_interrupt(void) {
    if (is_interrupted && !is_session) {
        _exit(INTERRUPTED);
    } else if (is_interrupted) {
        rung_poll_soon(realm);
    }
}

// A reading that does not go on record.
static double milliseconds(__wasi_clockid_t clock) {
    __wasi_timestamp_t time = 0;
    return __wasi_clock_time_get(clock, 1, &time) == 0 ? time / 1e6 : 0;
}

static int poll(JSRuntime *runtime, void *unused) {
    static unsigned calls;
    rung_check_interrupt();
    if (patience && ++calls % 16 == 0 && milliseconds(__WASI_CLOCKID_PROCESS_CPUTIME_ID) > patience) {
        rung_climb("a long computation needs node's compiler");
    }
    return is_interrupted && hooks_running == 0;
}

static _Noreturn void fail(void) {
    if (rung_is_serving) {
        rung_climb("an error in the library needs node");
    }
    fprintf(stderr, "%s\n", JS_ToCString(realm, JS_GetException(realm)));
    abort();
}

static JSValue call(JSContext *context, const char *name, JSValue first, JSValue second) {
    JSValue hook = JS_GetPropertyStr(context, hooks, name);
    JSValue result = JS_Call(context, hook, JS_UNDEFINED, 2, (JSValue[]){first, second});
    JS_FreeValue(context, hook);
    JS_FreeValue(context, first);
    JS_FreeValue(context, second);
    return result;
}

JSValue rung_call_hook(JSContext *context, const char *name, JSValue first, JSValue second) {
    hooks_running++;
    JSValue result = call(context, name, first, second);
    hooks_running--;
    if (JS_IsException(result)) {
        fail();
    }
    return result;
}

static JSValue compile_as(JSContext *context, JSValue source, const char *name, int type) {
    size_t size;
    const char *text = JS_ToCStringLen(context, &size, source);
    JSValue code = JS_Eval(context, text, size, name, type | JS_EVAL_FLAG_COMPILE_ONLY);
    JS_FreeCString(context, text);
    return code;
}

static char *resolve_module(JSContext *context, const char *from, const char *name, void *unused) {
    JSValue wanted = JS_NewString(context, name), importer = JS_NewString(context, from);
    JSValue found = rung_call_hook(context, "resolveModule", wanted, importer);
    const char *text = JS_ToCString(context, found);
    char *copy = js_strdup(context, text);
    JS_FreeCString(context, text);
    JS_FreeValue(context, found);
    return copy;
}

static JSValue compile_module(JSContext *context, JSValue source, const char *name) {
    JSValue module = compile_as(context, source, name, JS_EVAL_TYPE_MODULE);
    if (JS_IsException(module)) {
        rung_climb("a syntax error needs node");
    }
    JSValue meta = JS_GetImportMeta(context, JS_VALUE_GET_PTR(module));
    rung_call_hook(context, "describeModule", JS_NewString(context, name), meta);
    return module;
}

static JSModuleDef *load_module(JSContext *context, const char *name, void *unused) {
    JSValue source = rung_call_hook(context, "readModule", JS_NewString(context, name), JS_UNDEFINED);
    JSValue module = compile_module(context, source, name);
    JS_FreeValue(context, source);
    return JS_VALUE_GET_PTR(module);
}

static void track_rejection(JSContext *context, JSValue promise, JSValue why, bool is_handled, void *unused) {
    rung_call_hook(context, "trackRejection", JS_DupValue(context, promise), JS_NewBool(context, is_handled));
}

// compile(source, name, isModule), which gives what `run` takes, or undefined for a script that is
// not well formed.
NATIVE(compile) {
    const char *name = JS_ToCString(context, args[1]);
    JSValue code = JS_ToBool(context, args[2]) ? compile_module(context, args[0], name)
                                               : compile_as(context, args[0], name, JS_EVAL_TYPE_GLOBAL);
    JS_FreeCString(context, name);
    if (JS_IsException(code)) {
        JS_FreeValue(context, JS_GetException(context));
        return JS_UNDEFINED;
    }
    return code;
}

NATIVE(run) {
    return JS_EvalFunction(context, JS_DupValue(context, args[0]));
}

NATIVE(run_microtasks) {
    for (int ran = 1; ran != 0;) {
        if ((ran = JS_ExecutePendingJob(JS_GetRuntime(context), &context)) < 0) {
            return JS_EXCEPTION;
        }
        context = realm;
    }
    return JS_UNDEFINED;
}

NATIVE(climb) {
    rung_climb(JS_ToCString(context, args[0]));
}

static double number(JSContext *context, JSValue value) {
    double result = 0;
    JS_ToFloat64(context, &result, value);
    return result;
}

NATIVE(leave) {
    _exit((int)number(context, args[0]));
}

NATIVE(set_patience) {
    double time = number(context, args[0]);
    patience = time ? milliseconds(__WASI_CLOCKID_PROCESS_CPUTIME_ID) + time : 0;
    return JS_UNDEFINED;
}

NATIVE(begin_session) {
    is_session = 1;
    return JS_UNDEFINED;
}

NATIVE(report) {
    size_t size;
    const uint8_t *bytes = JS_GetUint8Array(context, &size, args[0]);
    host_report((const char *)bytes, bytes ? size : 0);
    return bytes ? JS_UNDEFINED : JS_EXCEPTION;
}

NATIVE(unrecorded_time) {
    return JS_NewFloat64(context, milliseconds(__WASI_CLOCKID_MONOTONIC));
}

NATIVE(processor_time) {
    return JS_NewFloat64(context, milliseconds(__WASI_CLOCKID_PROCESS_CPUTIME_ID));
}

// In nanoseconds.
NATIVE(monotonic_time) {
    return JS_NewFloat64(context, host_read_clock(HOST_MONOTONIC));
}

NATIVE(wait) {
    host_wait(number(context, args[0]) * 1e6);
    rung_check_interrupt();
    return JS_UNDEFINED;
}

NATIVE(fill_with_entropy) {
    size_t size;
    uint8_t *bytes = JS_GetUint8Array(context, &size, args[0]);
    host_read_entropy(bytes, bytes ? size : 0);
    return bytes ? JS_DupValue(context, args[0]) : JS_EXCEPTION;
}

// What the host has ready: a request, or a tool's answer.
static JSValue receive(JSContext *context, size_t size) {
    char *bytes = malloc(size + 1);
    if (bytes == NULL) {
        abort();
    }
    host_read_request(bytes);
    JSValue array = JS_NewUint8ArrayCopy(context, (uint8_t *)bytes, size);
    free(bytes);
    return array;
}

NATIVE(call_tool) {
    size_t size;
    const uint8_t *request = JS_GetUint8Array(context, &size, args[0]);
    int32_t answer = host_call((const char *)request, size);
    rung_check_interrupt();
    return answer < 0 ? JS_UNDEFINED : receive(context, answer);
}

// The sandbox's variables, each ended by a NUL. The C library's copy dates from the snapshot.
NATIVE(environment) {
    __wasi_size_t variables, size;
    uint8_t *block, **starts;
    if (__wasi_environ_sizes_get(&variables, &size) != 0 || !(block = malloc(size + 1)) ||
        !(starts = calloc(variables + 1, sizeof *starts)) || __wasi_environ_get(starts, block) != 0) {
        abort();
    }
    JSValue text = JS_NewStringLen(context, (char *)block, size);
    free(block);
    free(starts);
    return text;
}

// These two convert well-formed text. lib/encodings.js sees to the rest.
NATIVE(to_utf8) {
    size_t size;
    const char *text = JS_ToCStringLen(context, &size, args[0]);
    JSValue bytes = text ? JS_NewArrayBufferCopy(context, (uint8_t *)text, size) : JS_EXCEPTION;
    JS_FreeCString(context, text);
    return bytes;
}

NATIVE(from_utf8) {
    size_t size;
    uint8_t *bytes = JS_GetUint8Array(context, &size, args[0]);
    return bytes ? JS_NewStringLen(context, (char *)bytes, size) : JS_EXCEPTION;
}

// A file of the library, which only the start can read.
static JSValue library_file(JSContext *context, const char *name) {
    char path[100];
    static char text[1 << 16];
    snprintf(path, sizeof path, "/library/%s", name);
    FILE *file = fopen(path, "r");
    size_t size = file ? fread(text, 1, sizeof text, file) : sizeof text;
    if (size == sizeof text || fclose(file) != 0) {
        return JS_ThrowTypeError(context, "cannot read %s", path);
    }
    return JS_NewStringLen(context, text, size);
}

NATIVE(read_library) {
    return library_file(context, JS_ToCString(context, args[0]));
}

// The engine's own allocator cannot tell a block's size on WASI, and so would collect too seldom.
static void *allocate_zeros(void *unused, size_t count, size_t size) { return calloc(count, size); }
static void *allocate(void *unused, size_t size) { return malloc(size); }
static void release(void *unused, void *block) { free(block); }
static void *resize(void *unused, void *block, size_t size) { return realloc(block, size); }
static size_t size_of(const void *block) { return malloc_usable_size((void *)block); }

// Runs once, at set-up. Memory is snapshotted when it returns.
__attribute__((export_name("rung_initialize"))) void rung_initialize(void) {
    static const JSMallocFunctions allocator = {allocate_zeros, allocate, release, resize, size_of};
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("beginSession", 0, begin_session),
        JS_CFUNC_DEF("callTool", 1, call_tool),
        JS_CFUNC_DEF("climb", 1, climb),
        JS_CFUNC_DEF("compile", 3, compile),
        JS_CFUNC_DEF("environment", 0, environment),
        JS_CFUNC_DEF("exit", 1, leave),
        JS_CFUNC_DEF("fillWithEntropy", 1, fill_with_entropy),
        JS_CFUNC_DEF("fromUtf8", 1, from_utf8),
        JS_CFUNC_DEF("monotonicTime", 0, monotonic_time),
        JS_CFUNC_DEF("processorTime", 0, processor_time),
        JS_CFUNC_DEF("readLibrary", 1, read_library),
        JS_CFUNC_DEF("report", 1, report),
        JS_CFUNC_DEF("run", 1, run),
        JS_CFUNC_DEF("runMicrotasks", 0, run_microtasks),
        JS_CFUNC_DEF("setPatience", 1, set_patience),
        JS_CFUNC_DEF("toUtf8", 1, to_utf8),
        JS_CFUNC_DEF("unrecordedTime", 0, unrecorded_time),
        JS_CFUNC_DEF("wait", 1, wait),
    };
    __wasilibc_register_preopened_fd(ROOT_FD, "/");
    for (size_t i = 0; i < COUNT(rung_interrupt_words); i++) {
        rung_interrupt_words[i] = i % 2 ? 1 : (uintptr_t)&is_interrupted;
    }
    JSRuntime *runtime = JS_NewRuntime2(&allocator, NULL);
    realm = JS_NewContext(runtime);
    JSValue host = JS_NewObject(realm);
    JS_SetPropertyFunctionList(realm, host, functions, COUNT(functions));
    rung_add_engine(realm, host);
    rung_add_files(realm, host);

    JSValue code = compile_as(realm, library_file(realm, "boot.js"), "boot.js", JS_EVAL_TYPE_GLOBAL);
    hooks = JS_IsException(code) ? code : JS_Call(realm, JS_EvalFunction(realm, code), JS_UNDEFINED, 1, &host);
    if (JS_IsException(hooks)) {
        fail();
    }
    JS_SetModuleLoaderFunc(runtime, resolve_module, load_module, NULL);
    JS_SetHostPromiseRejectionTracker(runtime, track_rejection, NULL);
    JS_SetInterruptHandler(runtime, poll, NULL);
    // A collection writes to every object, so a small job should not start one.
    JS_RunGC(runtime);
    JS_SetGCThreshold(runtime, 16 << 20);
    rung_is_serving = 1;
}

// Serves one request of `size` bytes, and gives the exit status.
__attribute__((export_name("rung_run"))) int rung_run(size_t size) {
    // One that came too late for the last cell.
    is_interrupted &= !is_session;
    JSValue status = call(realm, "serve", receive(realm, size), JS_UNDEFINED);
    if (JS_IsException(status) && is_interrupted) {
        JS_FreeValue(realm, JS_GetException(realm));
        rung_drop_microtasks(realm);
        status = rung_call_hook(realm, "endInterruptedCell", JS_UNDEFINED, JS_UNDEFINED);
    } else if (JS_IsException(status)) {
        fail();
    }
    return number(realm, status);
}
