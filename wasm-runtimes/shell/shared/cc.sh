#!/bin/sh
# `wasm-cc`: compiles and links C for wasm64, against the C library in $RUNG_WORK/libc.
#
# It runs the linker itself, because clang would start twice for each of configure's link tests.
libc=$RUNG_WORK/libc
bin=$RUNG_WORK/bin

# x86-64 Linux contracts no products and sums, and its casts from floats never trap.
compile() {
    "$bin/clang" --target=wasm64-unknown-unknown -no-canonical-prefixes -Qunused-arguments \
        -nostdinc -idirafter "$libc/include" \
        -idirafter "$RUNG_WORK/debian/usr/lib/llvm-19/lib/clang/19/include" \
        -D__linux__ -D__linux -D__gnu_linux__ -D__unix__ -D__unix -D__STDC_ISO_10646__=201706L \
        -mnontrapping-fptoint -mno-multivalue -mno-reference-types -ffp-contract=off "$@"
}

inputs=
for argument; do
    case $argument in
        -c | -E | -S | -M | -MM | -fsyntax-only)
            inputs=
            break ;;
        *.c | *.o | *.a) inputs=yes ;;
    esac
done
if [ -z "$inputs" ]; then
    compile "$@"
    exit
fi

# The compiler's arguments stay in "$@". The others are collected one to a line.
IFS='
'
set -f
output=a.out
linked=
sources=
previous=
for argument; do
    shift
    case $previous:$argument in
        -o:*) output=$argument ;;
        -L:*) linked=$linked$IFS-L$argument ;;
        *:-o | *:-L | *:-lc | *:-lm | *:-lrt | *:-ldl | *:-lpthread | *:-pthread | *:-rdynamic) ;;
        *:-Wl,*) linked=$linked$IFS$(printf %s "${argument#-Wl,}" | tr , '\n') ;;
        *:-[lL]*) linked=$linked$IFS$argument ;;
        *:-*) set -- "$@" "$argument" ;;
        *.o | *.a) linked=$linked$IFS$argument ;;
        *.c)
            sources=$sources$IFS$argument
            linked=$linked$IFS${argument##*/}.$$.o ;;
        *) set -- "$@" "$argument" ;;
    esac
    previous=$argument
done

objects=
trap '[ -z "$objects" ] || rm -f $objects' EXIT
for source in $sources; do
    objects=$objects$IFS${source##*/}.$$.o
    compile "$@" -c -o "${source##*/}.$$.o" "$source" || exit
done

# A call with the wrong signature traps, so it fails the build. configure's tests make them on purpose.
case ${output##*/} in
    conftest* | a.out) strictness=--no-fatal-warnings ;;
    *) strictness=--fatal-warnings ;;
esac
# The stack comes first in memory, so that overflowing it traps.
# The first few function pointers are SIG_IGN and its like.
"$bin/wasm-ld" -mwasm64 --threads=1 $strictness --stack-first -z stack-size=1048576 \
    --table-base=4 --initial-heap=262144 --export=rung_forked --export=rung_signal_word -o "$output" \
    "$libc/lib/start.o" $linked "$libc/lib/libc.a" "$libc/lib/builtins.a"
