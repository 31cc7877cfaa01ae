# Mends where the engine departs from the standard. c/corrections.h has the functions that it calls.

# `continue` ends a round of `for (let …)` too, so that each round's closures have their own variable.
/close the closures before the first iteration/,/test expression/ s/label_cont, 0\);/& break_entry.scope_level = block_scope_level;/
# A block that an exception left is entered again with new variables.
/^static __exception int resolve_variables\(/,/^}/ s/^ +if \(scope == s->body_scope\) \{/detach_closures(s, scope, \&bc_out); &/

# `for await` closes its iterator only when it is left early, and then waits for that.
s/^ +uint8_t has_iterator : 1;/& uint8_t is_async : 1;/
s/^ +be->has_iterator = false;/& be->is_async = false;/
s/^ +break_entry.has_iterator = true;/& break_entry.is_async = is_async;/
/^static __exception int js_parse_for_in_of\(/,/^}/ s/^ +emit_label\(s, label_break\);/if (is_async) return end_async_loop(s, label_break); &/
/^static __exception int emit_break\(/,/^}/ s/emit_op\(s, OP_iterator_close\);/if (top->is_async) emit_async_close(s); else &/
/^static void emit_return\(JSParseState \*s, bool hasval\)$/,/^}/ s/^( {16}if )\(s->cur_func->func_kind == JS_FUNC_ASYNC_GENERATOR\)/\1(top->is_async)/
/CASE\(OP_for_await_of_start\)/,/BREAK/ s/JS_NewCatchOffset\(ctx, 0\)/JS_NewCatchOffset(ctx, ASYNC_LOOP)/
/^ exception:/,/enumerator: close it/ s/^ {16}if \(pos == 0\)/if (pos == 0 || (pos == ASYNC_LOOP \&\& abandon_async_loop(ctx, sp - 2, \&pc)))/

# An asynchronous generator that has finished answers every request that is waiting.
/^ +case JS_ASYNC_GENERATOR_STATE_COMPLETED:/,/^ +case / s/goto done;/break;/
s/js_async_generator_(reject|resolve)\(ctx, s, arg(, true)?\);/& js_async_generator_resume_next(ctx, s);/

# `export const [a] = …` exports.
/block_env.has_iterator = true;/,/^}/ s/^ +opcode = OP_scope_get_var;/if (export_flag \&\& !add_export_entry(s, s->cur_func->module, var_name, var_name, JS_EXPORT_TYPE_LOCAL)) goto var_error; &/

# `{ ...text }` has the characters.
/^static __exception int JS_CopyDataProperties\(/,/^}/ s/^ +if \(JS_VALUE_GET_TAG\(source\) != JS_TAG_OBJECT\)/if (JS_IsString(source)) return copy_characters(ctx, target, source, excluded, setprop); &/

# In libregexp.c: each round of a repeated group forgets what the last one captured.
s/^ +add_zero_advance_check = re_need_check_advance\(/if (quant_max > 1 \&\& last_capture_count != s->capture_count) { \
    if (dbuf_insert(\&s->byte_code, last_atom_start, 3)) goto out_of_memory; \
    uint8_t reset[] = {REOP_save_reset, last_capture_count, s->capture_count - 1}; \
    memcpy(s->byte_code.buf + last_atom_start, reset, 3); \
} &/
