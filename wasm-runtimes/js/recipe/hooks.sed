# Hands some of the engine's functions over to c/engine.c, which can still call each as `plain_NAME`.
s/^(static [A-Za-z_0-9]+ )(build_backtrace|date_now|get_date_string|js_aggregate_error_constructor|js_Date_parse|js_compile_regexp|js_dtoa_radix|js_dynamic_import|js_ecvt|js_fcvt|js_function_bind|js_function_proto_caller|js_function_set_properties|js_method_set_properties|JS_MakeError)\(/\1plain_\2(/
# A fourth kind of property that is made when it is first read.
s/^.*JS_AUTOINIT_ID_PROP \*\/$/& read_absent,/
# Listing such a property is not reading it.
/^static JSValue JS_GetOwnPropertyNames2/,/^}/ s/= JS_GetOwnPropertyInternal\(/= peek_property(/
# A computed key is named in the error for null or undefined.
/^static JSValue JS_GetPropertyValue\(/,/^}/ s/switch\(tag\)/switch(JS_TAG_INT)/
# A module's error is its importer's to handle, and not that of a promise which no program sees.
/^static int js_execute_sync_module\(/,/^}/ s/^ +\*pvalue = JS_PromiseResult.*/& note_handled(ctx, promise);/
# A match's properties come in the standard's order.
s/^ +t = groups, /begin_match(ctx, obj); &/
# Each way to change an object is heard of, if it is watched.
/^(static int JS_SetPropertyInternal2|int JS_DefineProperty)\(/,/^}/ s/^ +p = JS_VALUE_GET_OBJ\(this_obj\);/& note_change(ctx, p, prop);/
/^static int delete_property\(/,/^}/ s/^ redo:/note_change(ctx, p, atom); &/
/^static int JS_SetPrototypeInternal\(/,/^}/ s/^ +p = JS_VALUE_GET_OBJ\(obj\);/& note_change(ctx, p, JS_ATOM___proto__);/
# So is a listing of keys.
/^static JSValue JS_GetOwnPropertyNames2/,/^}/ s/^ +obj = JS_ToObject\(/note_listing(ctx, obj1, flags); &/
