//! What a compromised monitor can leave in a saved state.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = rung_vmm::fuzzing::state(input);
});
