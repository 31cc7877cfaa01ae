// QuickJS itself, with the functions that recipe/hooks.sed takes from it, and those that need its
// private parts.

#include "rung.h"

static void build_backtrace(JSContext *, JSValue, JSValue, const char *, int, int, int);
static int64_t date_now(void);
static JSValue get_date_string(JSContext *, JSValue, int, JSValue *, int);
static JSValue js_aggregate_error_constructor(JSContext *, JSValue);
static JSValue js_Date_parse(JSContext *, JSValue, int, JSValue *);
static JSValue js_compile_regexp(JSContext *, JSValue, JSValue);
static JSValue js_dtoa_radix(JSContext *, double, int);
static int js_ecvt(double, int, char *, size_t, int *);
static size_t js_fcvt(double, int, char *, size_t);
static JSValue JS_MakeError(JSContext *, unsigned, const char *, bool);
static JSValue read_absent(JSContext *, JSObject *, JSAtom, void *);
static int peek_property(JSContext *, JSPropertyDescriptor *, JSObject *, JSAtom);
static void begin_match(JSContext *, JSValue);
static void note_handled(JSContext *, JSValue);

#include "quickjs.c"

// An absent property is listed like any other, and reading it climbs.
enum { ABSENT = 3, PLAIN = JS_PROP_WRITABLE | JS_PROP_CONFIGURABLE };

static JSValue read_absent(JSContext *context, JSObject *object, JSAtom name, void *reason) {
    rung_climb(reason);
}

static int peek_property(JSContext *context, JSPropertyDescriptor *found, JSObject *object, JSAtom name) {
    JSShapeProperty *own = find_own_property1(object, name);
    if (own == NULL || (own->flags & JS_PROP_TMASK) != JS_PROP_AUTOINIT) {
        return JS_GetOwnPropertyInternal(context, found, object, name);
    }
    *found = (JSPropertyDescriptor){own->flags, JS_UNDEFINED, JS_UNDEFINED, JS_UNDEFINED};
    return true;
}

static void make_absent(JSContext *context, JSValue object, JSAtom name, const char *why, int flags) {
    if (JS_DeleteProperty(context, object, name, 0) != 1 || JS_IsExtensible(context, object) != 1) {
        rung_climb(why);
    }
    JS_DefineAutoInitProperty(context, object, name, ABSENT, (void *)why, flags);
}

// The key of an error's frames, which no program can name.
static JSAtom frames_key;

static void build_backtrace(JSContext *context, JSValue error, JSValue filter, const char *file,
                            int line, int column, int flags) {
    // The engine calls this for whatever is thrown, and again at each level.
    if (!(flags & JS_BACKTRACE_FLAG_FILTER_FUNC) && !can_add_backtrace(error)) {
        return;
    }
    if (JS_GetClassID(error) == JS_CLASS_PROXY || JS_DeleteProperty(context, error, JS_ATOM_stack, 0) != 1 ||
        JS_IsExtensible(context, error) != 1) {
        rung_climb("an error's stack needs node");
    }
    plain_build_backtrace(context, error, filter, file, line, column, flags);
    JS_DefinePropertyValue(context, error, frames_key, JS_GetProperty(context, error, JS_ATOM_stack), PLAIN);
    make_absent(context, error, JS_ATOM_stack, "an error's stack needs node", PLAIN);
}

// The library's files have bare names.
static bool is_in_job(JSContext *context) {
    JSStackFrame *frame = context->rt->current_stack_frame;
    JSFunctionBytecode *code = frame ? JS_GetFunctionBytecode(frame->cur_func) : NULL;
    char name[ATOM_GET_STR_BUF_SIZE];
    return code && strspn(JS_AtomGetStr(context, name, sizeof name, code->filename), "/<") > 0;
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
    const char *known = is_in_job(context) ? rung_as_v8_says(message, room) : NULL;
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
    if (JS_IsException(code) ||
        lre_get_flags(str8(JS_VALUE_GET_STRING(code))) & LRE_FLAG_UNICODE_SETS) {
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

// absent(object, key, reason, isEnumerable)
NATIVE(absent) {
    JSAtom name = JS_ValueToAtom(context, args[1]);
    int flags = PLAIN | (JS_ToBool(context, args[3]) ? JS_PROP_ENUMERABLE : 0);
    make_absent(context, args[0], name, JS_ToCString(context, args[2]), flags);
    return JS_UNDEFINED;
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
        JS_CFUNC_DEF("classOf", 1, class_of),
        JS_CFUNC_DEF("framesOf", 1, frames_of),
        JS_CFUNC_DEF("promiseState", 1, promise_state),
    };
    frames_key = JS_ValueToAtom(context, JS_NewSymbolFromAtom(context, JS_ATOM_stack, JS_ATOM_TYPE_PRIVATE));
    JS_SetPropertyFunctionList(context, host, functions, COUNT(functions));
}
