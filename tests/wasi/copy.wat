;; `copy FROM TO` exits with the first errno. A path is `-`, or the number of a preopened folder and
;; then a path in it. With one argument or none, it prints its arguments, variables and folders.
(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $count_args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $count_env (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $env (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $name (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (memory (export "memory") 2)

  (func $check (param $errno i32)
    (if (local.get $errno) (then (call $exit (local.get $errno)))))

  (func $put (param $fd i32) (param $start i32) (param $size i32)
    (i32.store (i32.const 16) (local.get $start))
    (i32.store (i32.const 20) (local.get $size))
    (call $check (call $write (local.get $fd) (i32.const 16) (i32.const 1) (i32.const 24))))

  (func $length (param $text i32) (result i32) (local $size i32)
    (loop $next
      (if (i32.load8_u (i32.add (local.get $text) (local.get $size)))
        (then (local.set $size (i32.add (local.get $size) (i32.const 1))) (br $next))))
    (local.get $size))

  (func $open (param $word i32) (param $usual i32) (param $how i32) (param $rights i64) (result i32)
    (local $path i32)
    (if (i32.eq (i32.load8_u (local.get $word)) (i32.const 45)) (then (return (local.get $usual))))
    (local.set $path (i32.add (local.get $word) (i32.const 1)))
    ;; The digit 0 is descriptor 3.
    (call $check (call $path_open (i32.sub (i32.load8_u (local.get $word)) (i32.const 45))
      (i32.const 1) (local.get $path) (call $length (local.get $path))
      (local.get $how) (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 0)))
    (i32.load (i32.const 0)))

  (func $show (local $fd i32)
    (call $put (i32.const 1) (i32.const 4096) (i32.load (i32.const 4)))
    (call $check (call $count_env (i32.const 0) (i32.const 4)))
    (call $check (call $env (i32.const 1024) (i32.const 4096)))
    (call $put (i32.const 1) (i32.const 4096) (i32.load (i32.const 4)))
    (local.set $fd (i32.const 3))
    (loop $next
      (br_if 1 (call $prestat (local.get $fd) (i32.const 0)))
      (memory.fill (i32.const 4096) (i32.const 0) (i32.const 256))
      (call $check (call $name (local.get $fd) (i32.const 4096) (i32.const 255)))
      (call $put (i32.const 1) (i32.const 4096) (i32.add (i32.load (i32.const 4)) (i32.const 1)))
      (local.set $fd (i32.add (local.get $fd) (i32.const 1)))
      (br $next)))

  (func (export "_start") (local $from i32) (local $to i32)
    (call $check (call $count_args (i32.const 0) (i32.const 4)))
    (call $check (call $args (i32.const 1024) (i32.const 4096)))
    (if (i32.lt_u (i32.load (i32.const 0)) (i32.const 3)) (then (return (call $show))))
    (local.set $from (call $open (i32.load (i32.const 1028)) (i32.const 0) (i32.const 0) (i64.const 2)))
    (local.set $to (call $open (i32.load (i32.const 1032)) (i32.const 1) (i32.const 9) (i64.const 64)))
    ;; A subscription to reading, and a buffer.
    (i32.store8 (i32.const 136) (i32.const 1))
    (i32.store (i32.const 144) (local.get $from))
    (i64.store (i32.const 8) (i64.const 0x1_0000_0001_0000))
    (loop $next
      (call $check (call $poll (i32.const 128) (i32.const 256) (i32.const 1) (i32.const 0)))
      (call $check (call $read (local.get $from) (i32.const 8) (i32.const 1) (i32.const 0)))
      (call $put (local.get $to) (i32.const 0x1_0000) (i32.load (i32.const 0)))
      (br_if $next (i32.load (i32.const 0))))
    ;; Its answer comes after the program has ended.
    (call $check (call $close (local.get $from)))))
