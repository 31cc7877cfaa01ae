//! The wasm tier.
