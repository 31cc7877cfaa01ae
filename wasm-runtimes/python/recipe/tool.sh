#!/bin/sh
# Runs a program of the unpacked Debian tree on that tree's own loader and libraries, so that the
# host's distribution does not matter. It is linked under each program's name.
tree=$RUNG_WORK/debian
libraries=$tree/usr/lib/x86_64-linux-gnu
case ${0##*/} in
    clang)
        # clang runs itself again, by the name that it was given, with -cc1.
        [ "$1" = -cc1 ] || set -- --target=wasm32-wasip1 -no-canonical-prefixes -Qunused-arguments \
            --sysroot="$tree/usr" -resource-dir "$tree/usr/lib/llvm-19/lib/clang/19" \
            -nostdlibinc -isystem "$RUNG_WORK/include" -idirafter "$tree/usr/include/wasm32-wasip1" \
            -mnontrapping-fptoint "$@"
        set -- --argv0 "$RUNG_WORK/bin/clang" "$tree/usr/lib/llvm-19/bin/clang" "$@" ;;
    wasm-ld-19) set -- "$tree/usr/lib/llvm-19/bin/wasm-ld" "$@" ;;
    llvm-*) set -- "$tree/usr/lib/llvm-19/bin/${0##*/}" "$@" ;;
    python3.13)
        export PYTHONHOME="$tree/usr"
        set -- "$tree/usr/bin/python3.13" "$@" ;;
    tclsh)
        export TCL_LIBRARY="$tree/usr/share/tcltk/tcl8.6"
        set -- "$tree/usr/bin/tclsh8.6" "$@" ;;
esac
exec "$libraries/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$libraries" "$@"
