//! The fuzzer's harness for file requests, on seeded inputs.

#![expect(clippy::unwrap_used, clippy::panic, reason = "the harness fails by panicking")]

mod harness;

#[test]
fn random_inputs_break_no_invariant() {
    let mut changes = 0;
    for seed in 0..60 {
        let mut input = vec![0; 1000];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        changes += harness::run(&input);
    }
    assert!(changes > 1000, "only {changes} requests changed anything");
}

#[test]
fn what_the_fuzzer_found_stays_fixed() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/requests/found");
    for file in std::fs::read_dir(folder).unwrap() {
        assert!(harness::run(&std::fs::read(file.unwrap().path()).unwrap()) > 0);
    }
}
