;; Takes handles without end.
(component
  (import "wasi:io/streams@0.2.0" (instance $streams (export "output-stream" (type (sub resource)))))
  (alias export $streams "output-stream" (type $output))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout (export "get-stdout" (func (result (own $output))))))
  (core func $take (canon lower (func $stdout "get-stdout")))
  (core module $Main
    (import "" "take" (func $take (result i32)))
    (func (export "run") (result i32) (loop (drop (call $take)) (br 0)) (i32.const 0)))
  (core instance $main (instantiate $Main (with "" (instance (export "take" (func $take))))))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $command)))
