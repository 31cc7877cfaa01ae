#!/bin/sh
# Runs a program of the unpacked Debian tree on that tree's own loader and libraries, so that the
# host's distribution does not matter. It is linked under each program's name.
name=${0##*/}
tree=$RUNG_WORK/debian
llvm=$tree/usr/lib/llvm-22
libraries=$tree/usr/lib/x86_64-linux-gnu
case $name in
    clang | clang++)
        # clang runs itself again, by the name that it was given, with -cc1.
        if [ "$1" != -cc1 ]; then
            if [ "$name" = clang++ ]; then
                set -- -fwasm-exceptions -nostdinc++ -I "$llvm/include/wasm32-wasi/c++/v1" "$@"
            fi
            # Wasmtime runs only the standard encoding of exceptions, on which setjmp rests too.
            # Its memory.copy is a call to the host, so short copies do better in link/c/copies.c.
            set -- --target=wasm32-wasip1 -no-canonical-prefixes -Qunused-arguments \
                --sysroot="$tree/usr" -resource-dir "$llvm/lib/clang/22" \
                -nostdlibinc -idirafter "$tree/usr/include/wasm32-wasip1" \
                -mllvm -wasm-enable-sjlj -mllvm -wasm-use-legacy-eh=false \
                -mno-bulk-memory -mno-bulk-memory-opt "$@"
        fi
        set -- --argv0 "$RUNG_WORK/bin/$name" "$llvm/bin/clang" "$@" ;;
    wasm-ld*) set -- "$llvm/bin/wasm-ld" "$@" ;;
    llvm-*) set -- "$llvm/bin/$name" "$@" ;;
    python3.13)
        export PYTHONHOME="$tree/usr"
        set -- "$tree/usr/bin/python3.13" -s "$@" ;;
    *) set -- "$tree/usr/bin/$name" "$@" ;;
esac
exec "$libraries/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$libraries" "$@"
