// QuickJS itself, with the functions that recipe/hooks.sed takes from it, and those that need its
// private parts.

#include "cutils.h"
#include "rung.h"

static void build_backtrace(JSContext *, JSValue, JSValue, const char *, int, int, int);
static int64_t date_now(void);
static JSValue get_date_string(JSContext *, JSValue, int, JSValue *, int);
static JSValue js_aggregate_error_constructor(JSContext *, JSValue);
static JSValue js_Date_parse(JSContext *, JSValue, int, JSValue *);
static JSValue js_compile_regexp(JSContext *, JSValue, JSValue);
static JSValue js_dtoa_radix(JSContext *, double, int);
static JSValue js_dynamic_import(JSContext *, JSValue);
static JSValue js_function_bind(JSContext *, JSValue, int, JSValue *);
static JSValue js_function_proto_caller(JSContext *, JSValue, int, JSValue *);
static void js_function_set_properties(JSContext *, JSValue, JSAtom, int);
static int js_method_set_properties(JSContext *, JSValue, JSAtom, int, JSValue);
static int js_ecvt(double, int, char *, size_t, int *);
static size_t js_fcvt(double, int, char *, size_t);
static JSValue JS_MakeError(JSContext *, unsigned, const char *, bool);
static JSValue read_absent(JSContext *, JSObject *, JSAtom, void *);
static int peek_property(JSContext *, JSPropertyDescriptor *, JSObject *, JSAtom);
static void begin_match(JSContext *, JSValue);
static void note_handled(JSContext *, JSValue);
static void note_change(JSContext *, JSObject *, JSAtom);
static void note_listing(JSContext *, JSValue, int);
static bool is_uninitialized(JSContext *, JSValue);
#define JS_IsUninitialized(value) (JS_IsUninitialized(value) && is_uninitialized(ctx, value))

// For recipe/corrections.sed. ASYNC_LOOP marks a `for await` on the stack, where no handler can be.
enum { ASYNC_LOOP = 1 };
struct JSFunctionDef;
struct JSParseState;
static void detach_closures(struct JSFunctionDef *, int, DynBuf *);
static void emit_async_close(struct JSParseState *);
static int end_async_loop(struct JSParseState *, int);
static bool abandon_async_loop(JSContext *, JSValue *, uint8_t **);
static int copy_characters(JSContext *, JSValue, JSValue, JSValue, bool);

#include "quickjs.c"

#include "absent.h"
#include "corrections.h"
#include "functions.h"

// The key of an error's frames, which no program can name.
static JSAtom frames_key;

static void build_backtrace(JSContext *context, JSValue error, JSValue filter, const char *file,
                            int line, int column, int flags) {
    // The engine calls this for whatever is thrown, and again at each level.
    if (!(flags & JS_BACKTRACE_FLAG_FILTER_FUNC) && !can_add_backtrace(error)) {
        return;
    }
    if (JS_GetClassID(error) == JS_CLASS_PROXY || JS_IsExtensible(context, error) != 1) {
        rung_climb("an error's stack needs node");
    }
    make_present(context, error, JS_ATOM_stack);
    plain_build_backtrace(context, error, filter, file, line, column, flags);
    JS_DefinePropertyValue(context, error, frames_key, JS_GetProperty(context, error, JS_ATOM_stack), PLAIN);
    make_absent(context, error, JS_ATOM_stack, "an error's stack needs node", PLAIN);
    // V8 gives a new error its stack first.
    if (!(flags & JS_BACKTRACE_FLAG_FILTER_FUNC)) {
        move_to_end(context, error, JS_ATOM_message);
        move_to_end(context, error, JS_ATOM_cause);
        move_to_end(context, error, JS_ATOM_errors);
    }
}

static JSValue JS_MakeError(JSContext *context, unsigned kind, const char *message, bool traced) {
    // As on node, it cannot be caught. The host knows that it refused the memory.
    if (context->rt->in_out_of_memory) {
        abort();
    }
    bool is_limit = kind == JS_INTERNAL_ERROR && strcmp(message, "interrupted") != 0;
    if (is_limit || strstr(message, "too large") || strstr(message, "too many")) {
        rung_climb("a size past QuickJS's limits needs node");
    }
    char room[MESSAGE_ROOM];
    const char *known = is_in_job(context, context->rt->current_stack_frame) ? rung_as_v8_says(message, room) : NULL;
    JSValue error = plain_JS_MakeError(context, kind, known ? known : message, traced);
    if (rung_is_serving && !known && !JS_IsException(error)) {
        make_absent(context, error, JS_ATOM_message, "an engine error's message needs node", PLAIN);
    }
    return error;
}

// What Promise.any rejects with.
static JSValue js_aggregate_error_constructor(JSContext *context, JSValue errors) {
    JSValue error = plain_js_aggregate_error_constructor(context, errors);
    JSValue message = JS_NewString(context, "All promises were rejected");
    JS_DefinePropertyValue(context, error, JS_ATOM_message, message, PLAIN);
    build_backtrace(context, error, JS_UNDEFINED, NULL, 0, 0, 0);
    return error;
}

static int64_t date_now(void) {
    return host_read_clock(HOST_WALL) / 1000000;
}

static JSValue get_date_string(JSContext *context, JSValue date, int count, JSValue *args, int form) {
    enum { TO_TIME_STRING = 0x12, TO_STRING = 0x13 };
    JSValue text = plain_get_date_string(context, date, count, args, form);
    double time;
    if ((form != TO_TIME_STRING && form != TO_STRING) || JS_IsException(text) ||
        JS_ThisTimeValue(context, &time, date) < 0 || isnan(time)) {
        return text;
    }
    return JS_ConcatString3(context, "", text, " (Coordinated Universal Time)");
}

// Engines agree only on the standard's own formats, which the library knows.
static JSValue js_Date_parse(JSContext *context, JSValue self, int count, JSValue *args) {
    JSValue text = JS_ToString(context, args[0]);
    return JS_IsException(text) ? text : rung_call_hook(context, "parseDate", text, JS_UNDEFINED);
}

static JSValue js_compile_regexp(JSContext *context, JSValue pattern, JSValue flags) {
    JSValue code = plain_js_compile_regexp(context, pattern, flags);
    int bits = JS_IsException(code) ? 0 : lre_get_flags(str8(JS_VALUE_GET_STRING(code)));
    bool folds = (bits & LRE_FLAG_IGNORECASE) && (bits & LRE_FLAG_UNICODE);
    if (JS_IsException(code) || bits & LRE_FLAG_UNICODE_SETS || (folds && has_class_with_case(context, pattern))) {
        rung_climb("a regular expression that QuickJS cannot compile needs node");
    }
    return code;
}

static void begin_match(JSContext *context, JSValue match) {
    JS_DefinePropertyValue(context, match, JS_ATOM_index, JS_UNDEFINED, JS_PROP_C_W_E);
    JS_DefinePropertyValue(context, match, JS_ATOM_input, JS_UNDEFINED, JS_PROP_C_W_E);
}

static void note_handled(JSContext *context, JSValue promise) {
    rung_call_hook(context, "trackRejection", js_dup(promise), JS_TRUE);
}

// Only an error can be uncatchable, so on any other object that bit says that it is watched.
static inline void note_change(JSContext *context, JSObject *object, JSAtom name) {
    if (unlikely(object->is_uncatchable_error) && object->class_id != JS_CLASS_ERROR) {
        JSValue changed = js_dup(JS_MKPTR(JS_TAG_OBJECT, object));
        rung_call_hook(context, "noteChange", changed, JS_AtomToValue(context, name));
    }
}

static JSValue js_dynamic_import(JSContext *context, JSValue name) {
    JSAtom file = JS_GetScriptOrModuleName(context, 0);
    JSValue importer = file == JS_ATOM_NULL ? JS_UNDEFINED : JS_AtomToString(context, file);
    JS_FreeAtom(context, file);
    return rung_call_hook(context, "importLater", js_dup(name), importer);
}

static JSValue js_dtoa_radix(JSContext *context, double number, int radix) {
    char room[RADIX_ROOM];
    return isfinite(number) ? JS_NewString(context, rung_in_radix(number, radix, room))
                            : plain_js_dtoa_radix(context, number, radix);
}

static int js_ecvt(double number, int digits, char *text, size_t size, int *point) {
    int count = plain_js_ecvt(number, digits, text, size, point);
    if (digits > 0) {
        text[digits == 1 ? 0 : digits] += rung_rounds_up(number, digits - 1, "%.*e");
    }
    return count;
}

static size_t js_fcvt(double number, int digits, char *text, size_t size) {
    size_t length = plain_js_fcvt(number, digits, text, size);
    text[length - 1] += rung_rounds_up(number, digits, "%.*f");
    return length;
}

// watch(object), after which the library hears of each change to it, before it is made.
NATIVE(watch) {
    JS_VALUE_GET_OBJ(args[0])->is_uncatchable_error = true;
    return JS_UNDEFINED;
}

// load(name, importer), which gives what `import()` would, but without delay.
NATIVE(load) {
    const char *name = JS_ToCString(context, args[0]), *importer = JS_ToCString(context, args[1]);
    JSValue promise = JS_LoadModule(context, importer, name);
    JS_FreeCString(context, name);
    JS_FreeCString(context, importer);
    return promise;
}

// The engine's name for an object's class, which no program can fake.
NATIVE(class_of) {
    if (!JS_IsObject(args[0])) {
        return JS_UNDEFINED;
    }
    JSClassID class = JS_VALUE_GET_OBJ(args[0])->class_id;
    if (class == JS_CLASS_PROXY || class == JS_CLASS_MODULE_NS) {
        return JS_NewString(context, class == JS_CLASS_PROXY ? "Proxy" : "Module");
    }
    return JS_AtomToString(context, context->rt->class_array[class].class_name);
}

// [0 if pending, 1 if fulfilled or 2 if rejected, the result]
NATIVE(promise_state) {
    JSValue pair[] = {js_int32(JS_PromiseState(context, args[0])), JS_PromiseResult(context, args[0])};
    JSValue array = js_create_array(context, 2, pair);
    JS_FreeValue(context, pair[1]);
    return array;
}

// The engine's own lines for where an error was made.
NATIVE(frames_of) {
    JSProperty *own = NULL;
    if (JS_IsObject(args[0])) {
        find_own_property(&own, JS_VALUE_GET_OBJ(args[0]), frames_key);
    }
    return own ? js_dup(own->u.value) : JS_UNDEFINED;
}

void rung_poll_soon(JSContext *context) {
    context->interrupt_counter = 0;
}

void rung_drop_microtasks(JSContext *context) {
    struct list_head *link, *next;
    list_for_each_safe(link, next, &context->rt->job_list) {
        JSJobEntry *job = list_entry(link, JSJobEntry, link);
        list_del(link);
        for (int i = 0; i < job->argc; i++) {
            JS_FreeValue(context, job->argv[i]);
        }
        js_free(context, job);
    }
}

void rung_add_engine(JSContext *context, JSValue host) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_DEF("absent", 4, absent),
        JS_CFUNC_DEF("absentExport", 3, absent_export),
        JS_CFUNC_DEF("classOf", 1, class_of),
        JS_CFUNC_DEF("framesOf", 1, frames_of),
        JS_CFUNC_DEF("isLibraryFunction", 1, is_library_function),
        JS_CFUNC_DEF("load", 2, load),
        JS_CFUNC_DEF("moveToEnd", 2, move_key_to_end),
        JS_CFUNC_DEF("promiseState", 1, promise_state),
        JS_CFUNC_DEF("setSignature", 3, set_signature),
        JS_CFUNC_DEF("watch", 1, watch),
    };
    frames_key = JS_ValueToAtom(context, JS_NewSymbolFromAtom(context, JS_ATOM_stack, JS_ATOM_TYPE_PRIVATE));
    JS_SetPropertyFunctionList(context, host, functions, COUNT(functions));
}
