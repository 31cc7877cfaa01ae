//! Arbitrary bytes into the host's end of a channel.

#![no_main]

#[path = "../../guest/wire/tests/frames/harness.rs"]
mod harness;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    harness::run(input);
});
