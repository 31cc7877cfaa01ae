// Absent properties and exports, which are listed like any other, and whose reading climbs.
//
// This is a part of engine.c, since it needs the engine's private parts.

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

static bool is_absent(JSValue object, JSAtom name) {
    JSProperty *slot;
    JSShapeProperty *own = JS_IsObject(object) ? find_own_property(&slot, JS_VALUE_GET_OBJ(object), name) : NULL;
    return own && (own->flags & JS_PROP_TMASK) == JS_PROP_AUTOINIT && js_autoinit_get_id(slot) == ABSENT;
}

// Sets the flags of an own property, and gives the old ones. It keeps its place among the keys.
static int set_flags(JSContext *context, JSObject *object, JSShapeProperty *own, int flags) {
    int old = own->flags;
    if (js_shape_prepare_update(context, object, &own)) {
        abort();
    }
    own->flags = flags;
    return old;
}

static void make_absent(JSContext *context, JSValue object, JSAtom name, const char *why, int flags) {
    JSProperty *slot;
    JSShapeProperty *own = find_own_property(&slot, JS_VALUE_GET_OBJ(object), name);
    if (own ? !(own->flags & JS_PROP_CONFIGURABLE) : JS_IsExtensible(context, object) != 1) {
        rung_climb(why);
    }
    if (own == NULL) {
        JS_DefineAutoInitProperty(context, object, name, ABSENT, (void *)why, flags);
        return;
    }
    free_property(context->rt, slot, set_flags(context, JS_VALUE_GET_OBJ(object), own, flags | JS_PROP_AUTOINIT));
    slot->u.init.realm_and_id = (uintptr_t)JS_DupContext(context) | ABSENT;
    slot->u.init.opaque = (void *)why;
}

// Makes a property undefined if it is absent, so that it can be defined.
static void make_present(JSContext *context, JSValue object, JSAtom name) {
    if (is_absent(object, name)) {
        JSProperty *slot;
        JSShapeProperty *own = find_own_property(&slot, JS_VALUE_GET_OBJ(object), name);
        set_flags(context, JS_VALUE_GET_OBJ(object), own, own->flags & JS_PROP_C_W_E);
        js_autoinit_free(context->rt, slot);
        slot->u.value = JS_UNDEFINED;
    }
}

// Makes a property the last of its object's, if there is one, without reading it.
static void move_to_end(JSContext *context, JSValue value, JSAtom name) {
    JSObject *object = JS_VALUE_GET_OBJ(value);
    JSProperty *slot;
    JSShapeProperty *own = find_own_property(&slot, object, name);
    // The engine takes an array's length to be first.
    if (own == NULL || own->flags & JS_PROP_LENGTH) {
        return;
    }
    JSProperty moved = *slot;
    int flags = set_flags(context, object, own, PLAIN);
    slot->u.value = JS_UNDEFINED;
    if (delete_property(context, object, name) != 1 || !(slot = add_property(context, object, name, flags))) {
        abort();
    }
    *slot = moved;
}

// The binding of an absent export is uninitialized, and holds the atom of the reason to climb.
static bool is_uninitialized(JSContext *context, JSValue value) {
    JSAtom reason = JS_VALUE_GET_INT(value);
    if (reason != JS_ATOM_NULL) {
        rung_climb(JS_AtomToCString(context, reason));
    }
    return true;
}

// absent(object, key, reason, isEnumerable)
NATIVE(absent) {
    JSAtom name = JS_ValueToAtom(context, args[1]);
    int flags = PLAIN | (JS_ToBool(context, args[3]) ? JS_PROP_ENUMERABLE : 0);
    make_absent(context, args[0], name, JS_ToCString(context, args[2]), flags);
    return JS_UNDEFINED;
}

// absentExport(object, key, reason), for a module to export by destructuring.
NATIVE(absent_export) {
    JSValue marker = JS_MKVAL(JS_TAG_UNINITIALIZED, JS_ValueToAtom(context, args[2]));
    JS_DefinePropertyValue(context, args[0], JS_ValueToAtom(context, args[1]), marker, JS_PROP_C_W_E);
    return JS_UNDEFINED;
}

// moveToEnd(object, key)
NATIVE(move_key_to_end) {
    JSAtom name = JS_ValueToAtom(context, args[1]);
    move_to_end(context, args[0], name);
    JS_FreeAtom(context, name);
    return JS_UNDEFINED;
}
