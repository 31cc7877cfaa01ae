#!/bin/sh
# `wasm-finish PROGRAM MODULE [OPTION...]`: turns a linked wasm64 program into a module with a 32-bit
# memory and table. The options are wasm-opt's, and their passes run after that.
set -eu
program=$1
module=$2
shift 2
BINARYEN_CORES=${BINARYEN_CORES:-1} exec "$RUNG_WORK/bin/wasm-opt" "$program" -o "$module" \
    --enable-memory64 --enable-bulk-memory --enable-simd --enable-sign-ext --enable-mutable-globals \
    --enable-nontrapping-float-to-int --no-validation \
    --memory64-lowering --table64-lowering "$@" --strip-producers --strip-target-features
