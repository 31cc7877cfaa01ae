// What a function shows of itself. The library's have no `name` or `length` until it gives them node's.
//
// This is a part of engine.c, since it needs the engine's private parts.

// The library's files have bare names.
static bool is_from_library(JSContext *context, JSValue function) {
    JSFunctionBytecode *code = JS_GetFunctionBytecode(function);
    if (code == NULL) {
        return false;
    }
    int first = string_get(context->rt->atom_array[code->filename], 0);
    return first != '/' && first != '<';
}

static bool is_in_job(JSContext *context, JSStackFrame *frame) {
    return frame && JS_GetFunctionBytecode(frame->cur_func) && !is_from_library(context, frame->cur_func);
}

static void hide_signature(JSContext *context, JSValue function) {
    make_absent(context, function, JS_ATOM_length, "this function's length needs node", JS_PROP_CONFIGURABLE);
    make_absent(context, function, JS_ATOM_name, "this function's name needs node", JS_PROP_CONFIGURABLE);
}

static void js_function_set_properties(JSContext *context, JSValue function, JSAtom name, int length) {
    if (is_from_library(context, function)) {
        hide_signature(context, function);
    } else {
        plain_js_function_set_properties(context, function, name, length);
    }
}

static int js_method_set_properties(JSContext *context, JSValue method, JSAtom name, int flags, JSValue home) {
    if (!is_absent(method, JS_ATOM_name)) {
        return plain_js_method_set_properties(context, method, name, flags, home);
    }
    js_method_set_home_object(context, method, home);
    return 0;
}

// Binding reads the name and the length, only to pass them on.
static JSValue js_function_bind(JSContext *context, JSValue function, int count, JSValue *args) {
    if (!is_absent(function, JS_ATOM_name) || !is_absent(function, JS_ATOM_length)) {
        return plain_js_function_bind(context, function, count, args);
    }
    make_present(context, function, JS_ATOM_name);
    make_present(context, function, JS_ATOM_length);
    JSValue bound = plain_js_function_bind(context, function, count, args);
    hide_signature(context, function);
    if (!JS_IsException(bound)) {
        hide_signature(context, bound);
    }
    return bound;
}

// V8 gives each such function its own `caller` and `arguments`.
static bool is_sloppy(JSValue function) {
    JSFunctionBytecode *code = JS_GetFunctionBytecode(function);
    return code && code->has_prototype && !code->is_strict_mode;
}

static JSValue js_function_proto_caller(JSContext *context, JSValue function, int count, JSValue *args) {
    if (is_sloppy(function)) {
        rung_climb("a function's caller or arguments needs node");
    }
    return plain_js_function_proto_caller(context, function, count, args);
}

static void note_listing(JSContext *context, JSValue object, int flags) {
    bool lists_hidden = (flags & JS_GPN_STRING_MASK) && !(flags & JS_GPN_ENUM_ONLY);
    JSStackFrame *frame = context->rt->current_stack_frame;
    if (lists_hidden && is_sloppy(object) &&
        (!frame->prev_frame || !is_from_library(context, frame->prev_frame->cur_func))) {
        rung_climb("listing all of a function's keys needs node");
    }
}

NATIVE(is_library_function) {
    return js_bool(is_from_library(context, args[0]));
}

// setSignature(function, name, length). With no name, it has neither.
NATIVE(set_signature) {
    if (JS_IsUndefined(args[1])) {
        hide_signature(context, args[0]);
        return JS_UNDEFINED;
    }
    make_present(context, args[0], JS_ATOM_name);
    make_present(context, args[0], JS_ATOM_length);
    JS_DefinePropertyValue(context, args[0], JS_ATOM_name, js_dup(args[1]), JS_PROP_CONFIGURABLE);
    JS_DefinePropertyValue(context, args[0], JS_ATOM_length, js_dup(args[2]), JS_PROP_CONFIGURABLE);
    return JS_UNDEFINED;
}
