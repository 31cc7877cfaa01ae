//! What a guest can write to a virtio device: registers, rings, descriptors and requests.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    rung_vmm::fuzzing::devices(input);
});
