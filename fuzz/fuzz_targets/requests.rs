//! Arbitrary file requests against a workspace.

#![no_main]

#[path = "../../tiers/workspace/tests/requests/harness/mod.rs"]
mod harness;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    harness::run(input);
});
