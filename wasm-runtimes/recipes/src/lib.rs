//! Builds the interpreters and their packages for wasm.
