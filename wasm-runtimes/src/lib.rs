//! Builds, caches and instantiates the wasm interpreters.
