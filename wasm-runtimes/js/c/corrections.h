// The functions that recipe/corrections.sed has the engine call.
//
// This is a part of engine.c, since it needs the engine's private parts.

// Gives the closures that still hold a block's variables their own copies.
static void detach_closures(JSFunctionDef *function, int scope, DynBuf *code) {
    // A function's body is entered once, after its inner functions have been made.
    if (scope == function->body_scope) {
        return;
    }
    for (int at = function->scopes[scope].first; at >= 0 && function->vars[at].scope_level == scope;
         at = function->vars[at].scope_next) {
        if (function->vars[at].is_captured) {
            dbuf_putc(code, OP_close_loc);
            dbuf_put_u16(code, at);
        }
    }
}

// Emits `await iterator.return?.()`, which takes the iterator, its `next` and the loop's mark off the stack.
static void emit_async_close(JSParseState *parser) {
    emit_op(parser, OP_drop);
    emit_op(parser, OP_drop);
    emit_op(parser, OP_get_field2);
    emit_atom(parser, JS_ATOM_return);
    emit_op(parser, OP_dup);
    emit_op(parser, OP_is_undefined_or_null);
    int has_no_method = emit_goto(parser, OP_if_true, -1);
    emit_op(parser, OP_call_method);
    emit_u16(parser, 0);
    emit_op(parser, OP_await);
    emit_op(parser, OP_iterator_check_object);
    int closed = emit_goto(parser, OP_goto, -1);
    emit_label(parser, has_no_method);
    emit_op(parser, OP_drop);
    emit_label(parser, closed);
    emit_op(parser, OP_drop);
}

// Emits the two ends of a `for await`: where its iterator is done, and where `break` goes.
static int end_async_loop(JSParseState *parser, int on_break) {
    for (int i = 0; i < 3; i++) {
        emit_op(parser, OP_drop);
    }
    int after = emit_goto(parser, OP_goto, -1);
    emit_label(parser, on_break);
    emit_async_close(parser);
    emit_label(parser, after);
    pop_break_entry(parser->cur_func);
    pop_scope(parser);
    return 0;
}

// An exception is leaving a `for await`. One from the iterator's own `next` closes nothing. Any other
// would have to wait for `return`, which it cannot, so it climbs.
static bool abandon_async_loop(JSContext *context, JSValue *iterator, uint8_t **place) {
    if ((*place)[-1] != OP_await || (*place)[0] != OP_iterator_get_value_done) {
        rung_climb("an exception that leaves `for await` needs node");
    }
    // To a loop around this one, it comes from the body.
    ++*place;
    set_value(context, iterator, JS_UNDEFINED);
    return true;
}

static int copy_characters(JSContext *context, JSValue target, JSValue text, JSValue excluded, bool assigns) {
    JSValue source = JS_ToObject(context, text);
    int result = JS_CopyDataProperties(context, target, source, excluded, assigns);
    JS_FreeValue(context, source);
    return result;
}

// With the flags `i` and `u`, V8 folds the case of these classes in another way.
static bool has_class_with_case(JSContext *context, JSValue pattern) {
    static const char *const CLASSES[] = {"\\W", "\\P", "Lu}", "Ll}", "Lt}", "Upper", "Lower"};
    const char *text = JS_ToCString(context, pattern);
    bool has = false;
    for (size_t i = 0; i < COUNT(CLASSES); i++) {
        has |= strstr(text, CLASSES[i]) != NULL;
    }
    JS_FreeCString(context, text);
    return has;
}
