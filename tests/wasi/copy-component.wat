;; copy.wat for preview 2. It exits with 100 more than the number of the first `error-code`.
(component
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $it (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $it))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:io/streams@0.2.3" (instance $streams
    (export "input-stream" (type $in (sub resource)))
    (export "output-stream" (type $out (sub resource)))
    (type $either (variant (case "last-operation-failed" (own $error)) (case "closed")))
    (export "stream-error" (type $failure (eq $either)))
    (export "[method]input-stream.subscribe" (func (param "self" (borrow $in)) (result (own $pollable))))
    (export "[method]input-stream.read"
      (func (param "self" (borrow $in)) (param "len" u64) (result (result (list u8) (error $failure)))))
    (export "[method]output-stream.write"
      (func (param "self" (borrow $out)) (param "contents" (list u8)) (result (result (error $failure)))))))
  (alias export $streams "input-stream" (type $input))
  (alias export $streams "output-stream" (type $output))
  (import "wasi:cli/stdin@0.2.0" (instance $stdin (export "get-stdin" (func (result (own $input))))))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout (export "get-stdout" (func (result (own $output))))))
  (import "wasi:cli/exit@0.2.12" (instance $exit (export "exit-with-code" (func (param "status-code" u8)))))
  (import "wasi:cli/environment@0.2.0" (instance $environment
    (export "get-arguments" (func (result (list string))))
    (export "get-environment" (func (result (list (tuple string string)))))))
  (import "wasi:filesystem/types@0.2.0" (instance $files
    (export "descriptor" (type $it (sub resource)))
    (type $codes (enum "access" "would-block" "already" "bad-descriptor" "busy" "deadlock" "quota"
      "exist" "file-too-large" "illegal-byte-sequence" "in-progress" "interrupted" "invalid" "io"
      "is-directory" "loop" "too-many-links" "message-size" "name-too-long" "no-device" "no-entry"
      "no-lock" "insufficient-memory" "insufficient-space" "not-directory" "not-empty"
      "not-recoverable" "unsupported" "no-tty" "no-such-device" "overflow" "not-permitted" "pipe"
      "read-only" "invalid-seek" "text-file-busy" "cross-device"))
    (export "error-code" (type $code (eq $codes)))
    (type $lookups (flags "symlink-follow"))
    (export "path-flags" (type $lookup (eq $lookups)))
    (type $hows (flags "create" "directory" "exclusive" "truncate"))
    (export "open-flags" (type $how (eq $hows)))
    (type $accesses (flags "read" "write" "file-integrity-sync" "data-integrity-sync"
      "requested-write-sync" "mutate-directory"))
    (export "descriptor-flags" (type $access (eq $accesses)))
    (export "[method]descriptor.open-at" (func (param "self" (borrow $it)) (param "path-flags" $lookup)
      (param "path" string) (param "open-flags" $how) (param "flags" $access)
      (result (result (own $it) (error $code)))))
    (export "[method]descriptor.read-via-stream"
      (func (param "self" (borrow $it)) (param "offset" u64) (result (result (own $input) (error $code)))))
    (export "[method]descriptor.write-via-stream"
      (func (param "self" (borrow $it)) (param "offset" u64) (result (result (own $output) (error $code)))))
    (export "filesystem-error-code" (func (param "err" (borrow $error)) (result (option $code))))))
  (alias export $files "descriptor" (type $descriptor))
  (import "wasi:filesystem/preopens@0.2.0" (instance $preopens
    (export "get-directories" (func (result (list (tuple (own $descriptor) string)))))))

  (core module $Heap
    (memory (export "memory") 32)
    (global $top (mut i32) (i32.const 1024))
    (func (export "allocate") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $top)
      (global.set $top
        (i32.and (i32.add (i32.add (global.get $top) (local.get $size)) (i32.const 7)) (i32.const -8)))))
  (core instance $heap (instantiate $Heap))
  (alias core export $heap "memory" (core memory $memory))
  (alias core export $heap "allocate" (core func $allocate))
  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $subscribe (canon lower (func $streams "[method]input-stream.subscribe")))
  (core func $read (canon lower (func $streams "[method]input-stream.read") (memory $memory) (realloc $allocate)))
  (core func $write (canon lower (func $streams "[method]output-stream.write") (memory $memory)))
  (core func $get_stdin (canon lower (func $stdin "get-stdin")))
  (core func $get_stdout (canon lower (func $stdout "get-stdout")))
  (core func $end (canon lower (func $exit "exit-with-code")))
  (core func $args (canon lower (func $environment "get-arguments") (memory $memory) (realloc $allocate)))
  (core func $env (canon lower (func $environment "get-environment") (memory $memory) (realloc $allocate)))
  (core func $open (canon lower (func $files "[method]descriptor.open-at") (memory $memory)))
  (core func $reader (canon lower (func $files "[method]descriptor.read-via-stream") (memory $memory)))
  (core func $writer (canon lower (func $files "[method]descriptor.write-via-stream") (memory $memory)))
  (core func $code (canon lower (func $files "filesystem-error-code") (memory $memory)))
  (core func $folders (canon lower (func $preopens "get-directories") (memory $memory) (realloc $allocate)))
  (core func $close (canon resource.drop $descriptor))

  (core module $Main
    (import "" "memory" (memory 1))
    (import "" "block" (func $block (param i32)))
    (import "" "subscribe" (func $subscribe (param i32) (result i32)))
    (import "" "read" (func $read (param i32 i64 i32)))
    (import "" "write" (func $write (param i32 i32 i32 i32)))
    (import "" "stdin" (func $stdin (result i32)))
    (import "" "stdout" (func $stdout (result i32)))
    (import "" "exit" (func $exit (param i32)))
    (import "" "args" (func $args (param i32)))
    (import "" "env" (func $env (param i32)))
    (import "" "open" (func $open_at (param i32 i32 i32 i32 i32 i32 i32)))
    (import "" "reader" (func $reader (param i32 i64 i32)))
    (import "" "writer" (func $writer (param i32 i64 i32)))
    (import "" "code" (func $code (param i32 i32)))
    (import "" "folders" (func $folders (param i32)))
    (import "" "close" (func $close (param i32)))
    ;; Results are at 0, the arguments at 16, the folders at 24 and the variables at 32.
    (data (i32.const 64) "\00=")

    (func $unwrap (result i32)
      (if (i32.load8_u (i32.const 0))
        (then (call $exit (i32.add (i32.load8_u (i32.const 4)) (i32.const 100)))))
      (i32.load (i32.const 4)))

    (func $put (param $to i32) (param $start i32) (param $size i32)
      (call $write (local.get $to) (local.get $start) (local.get $size) (i32.const 0))
      (if (i32.load8_u (i32.const 0)) (then
        (call $code (i32.load (i32.const 8)) (i32.const 0))
        (call $exit (i32.add (i32.load8_u (i32.const 1)) (i32.const 100))))))

    (func $stream (param $word i32) (param $writes i32) (result i32) (local $text i32) (local $file i32)
      (local.set $text (i32.load (local.get $word)))
      (if (i32.eq (i32.load8_u (local.get $text)) (i32.const 45))
        (then (return (select (call $stdout) (call $stdin) (local.get $writes)))))
      (call $open_at
        (i32.load (i32.add (i32.load (i32.const 24))
          (i32.mul (i32.sub (i32.load8_u (local.get $text)) (i32.const 48)) (i32.const 12))))
        (i32.const 1) (i32.add (local.get $text) (i32.const 1))
        (i32.sub (i32.load offset=4 (local.get $word)) (i32.const 1))
        (i32.mul (local.get $writes) (i32.const 9)) (i32.add (local.get $writes) (i32.const 1))
        (i32.const 0))
      (local.set $file (call $unwrap))
      (if (local.get $writes)
        (then (call $writer (local.get $file) (i64.const 0) (i32.const 0)))
        (else (call $reader (local.get $file) (i64.const 0) (i32.const 0))))
      ;; The stream outlives its descriptor.
      (call $close (local.get $file))
      (call $unwrap))

    (func $print (param $string i32) (param $ending i32)
      (call $put (call $stdout) (i32.load (local.get $string)) (i32.load offset=4 (local.get $string)))
      (call $put (call $stdout) (local.get $ending) (i32.const 1)))

    ;; Prints the last string of each item, after the variable's name if it has one.
    (func $print_all (param $list i32) (param $stride i32) (local $item i32) (local $left i32)
      (local.set $item (i32.load (local.get $list)))
      (local.set $left (i32.load offset=4 (local.get $list)))
      (loop $next
        (if (i32.eq (local.get $stride) (i32.const 16)) (then (call $print (local.get $item) (i32.const 65))))
        (local.set $item (i32.add (local.get $item) (local.get $stride)))
        (call $print (i32.sub (local.get $item) (i32.const 8)) (i32.const 64))
        (br_if $next (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))

    (func (export "run") (result i32) (local $from i32) (local $to i32) (local $ready i32)
      (call $args (i32.const 16))
      (call $folders (i32.const 24))
      (call $env (i32.const 32))
      (if (i32.lt_u (i32.load (i32.const 20)) (i32.const 3)) (then
        (call $print_all (i32.const 16) (i32.const 8))
        (call $print_all (i32.const 32) (i32.const 16))
        (call $print_all (i32.const 24) (i32.const 12))
        (return (i32.const 0))))
      (local.set $from (call $stream (i32.add (i32.load (i32.const 16)) (i32.const 8)) (i32.const 0)))
      (local.set $to (call $stream (i32.add (i32.load (i32.const 16)) (i32.const 16)) (i32.const 1)))
      (local.set $ready (call $subscribe (local.get $from)))
      (loop $next
        (call $block (local.get $ready))
        (call $read (local.get $from) (i64.const 65536) (i32.const 0))
        (if (i32.eqz (i32.load8_u (i32.const 0))) (then
          (call $put (local.get $to) (i32.load (i32.const 4)) (i32.load (i32.const 8)))
          (br $next))))
      (i32.ne (i32.load8_u (i32.const 4)) (i32.const 1))))
  (core instance $main (instantiate $Main (with "" (instance
    (export "memory" (memory $memory)) (export "block" (func $block))
    (export "subscribe" (func $subscribe)) (export "read" (func $read)) (export "write" (func $write))
    (export "stdin" (func $get_stdin)) (export "stdout" (func $get_stdout)) (export "exit" (func $end))
    (export "args" (func $args)) (export "env" (func $env)) (export "open" (func $open))
    (export "reader" (func $reader)) (export "writer" (func $writer)) (export "code" (func $code))
    (export "folders" (func $folders)) (export "close" (func $close))))))
  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $command)))
