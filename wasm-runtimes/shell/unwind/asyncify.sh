#!/bin/sh
# asyncify.sh IN OUT [FUNCTION...]
#
# Rewrites the linked module IN so that its stack can be unwound. IN must still have its functions'
# names, and wasm-opt must not have inlined anything in it.
#
# In a program that calls longjmp, any call through a pointer may unwind. In one that only forks,
# those of the FUNCTIONs may, and so few functions grow. All others then trap if they are unwound.
set -eu
input=$1
output=$2
shift 2

has() {
    grep -qaF "$1" "$input"
}

asyncify() {
    wasm-opt "$input" --debuginfo --no-validation --asyncify \
        --pass-arg=asyncify-imports@ends.suspend,ends.run "$@"
}

if ! has __rung_enter; then
    cp "$input" "$output"
    exit
elif has 'a program jumps to a function'; then
    asyncify --optimize-level=1 -o "$output"
else
    # A function that is rewritten checks no call through a pointer unless it is listed, so a first
    # pass finds them all.
    set -- __rung_enter "$@"
    listed=$(IFS=,; echo "$*")
    asyncify --pass-arg=asyncify-ignore-indirect --pass-arg=asyncify-verbose \
        "--pass-arg=asyncify-addlist@$listed" --pass-arg=asyncify-propagate-addlist \
        -o /dev/null > "$output.log"
    sed -nE 's/^\[asyncify\] ([^ ]+) (can change the state|is in the add-list).*/\1/p' \
        "$output.log" | sort -u | paste -s -d, > "$output.list"
    asyncify --pass-arg=asyncify-ignore-indirect "--pass-arg=asyncify-addlist@$(cat "$output.list")" \
        --pass-arg=asyncify-asserts --optimize-level=1 -o "$output"
    rm "$output.log" "$output.list"
fi
wasm-merge "$output" program "${0%/*}/ends.wat" ends --debuginfo --no-validation -o "$output"
