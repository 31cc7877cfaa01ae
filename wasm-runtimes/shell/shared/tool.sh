#!/bin/sh
# Runs a program of the unpacked Debian tree on that tree's own loader and libraries, so that the
# host's distribution does not matter. It is linked under each program's name.
name=${0##*/}
tree=$RUNG_WORK/debian
libraries=$tree/usr/lib/x86_64-linux-gnu
case $name in
    clang | wasm-ld | llvm-*) set -- --argv0 "$RUNG_WORK/bin/$name" "$tree/usr/lib/llvm-19/bin/$name" "$@" ;;
    python3.13)
        export PYTHONHOME="$tree/usr"
        set -- "$tree/usr/bin/python3.13" -s -B "$@" ;;
    *) set -- "$tree/usr/bin/$name" "$@" ;;
esac
exec "$libraries/ld-linux-x86-64.so.2" --inhibit-cache --library-path "$libraries" "$@"
