;; The two ends of an unwinding, which change Asyncify's state. They are merged into a program after
;; it has been rewritten, since any function of its own would unwind or trap at such a change.
(module
  (import "program" "rung_enter" (func $enter (param i64 i64) (result i64)))
  (import "program" "rung_act" (func $act (param i64) (result i32)))
  (import "program" "asyncify_get_state" (func $is_under_way (result i32)))
  (import "program" "asyncify_start_unwind" (func $start_unwind (param i64)))
  (import "program" "asyncify_stop_unwind" (func $stop_unwind))
  (import "program" "asyncify_start_rewind" (func $start_rewind (param i64)))
  (import "program" "asyncify_stop_rewind" (func $stop_rewind))

  ;; The top of the stack. Rewinding calls it a second time.
  (func $suspend (export "suspend") (param $stack i64)
    (if (call $is_under_way)
      (then (call $stop_rewind))
      (else (call $start_unwind (local.get $stack)))))

  ;; The bottom of a segment. It runs $function, and offers each unwinding to the pending action.
  (func $run (export "run") (param $stack i64) (param $function i64) (param $segment i64) (result i64)
    (local $result i64)
    (loop $again
      (local.set $result (call $enter (local.get $function) (local.get $segment)))
      (if (i32.eqz (call $is_under_way))
        (then (return (local.get $result))))
      (call $stop_unwind)
      (if (call $act (local.get $segment))
        (then
          (call $start_rewind (local.get $stack))
          (br $again))))
    (call $start_unwind (local.get $stack))
    (i64.const 0))

  ;; Rewinds the whole of $stack in a new instance.
  (func $resume (export "resume") (param $stack i64) (param $function i64)
    (call $start_rewind (local.get $stack))
    (drop (call $run (local.get $stack) (local.get $function) (i64.const 0)))))
