;; The two ends of an unwinding, which change Asyncify's state. They are merged into a program after
;; it has been rewritten, since any function of its own would unwind or trap at such a change.
(module
  (import "program" "rung_main" (func $main))
  (import "program" "asyncify_get_state" (func $is_rewinding (result i32)))
  (import "program" "asyncify_start_unwind" (func $start_unwind (param i64)))
  (import "program" "asyncify_stop_unwind" (func $stop_unwind))
  (import "program" "asyncify_start_rewind" (func $start_rewind (param i64)))
  (import "program" "asyncify_stop_rewind" (func $stop_rewind))

  ;; The top of the stack. Rewinding calls it a second time.
  (func $suspend (export "suspend") (param $stack i64)
    (if (call $is_rewinding)
      (then (call $stop_rewind))
      (else (call $start_unwind (local.get $stack)))))

  ;; The bottom. It rewinds $stack unless that is null, and runs the program until it is unwound.
  (func $resume (export "resume") (param $stack i64)
    (if (i64.ne (local.get $stack) (i64.const 0))
      (then (call $start_rewind (local.get $stack))))
    (call $main)
    (call $stop_unwind)))
