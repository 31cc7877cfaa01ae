//! Whatever a guest writes, the host's end of a channel neither panics, hangs nor swells.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "the harness fails by panicking")]

mod harness;

use fastrand::Rng;

#[test]
fn random_frames_do_no_harm() {
    let mut messages = 0;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut input = vec![rng.u8(..)];
        for _ in 0..rng.usize(..30) {
            match rng.u8(..3) {
                // A message of one byte.
                0 => input.extend([2, 0, 0, 1, 0]),
                _ => input.extend([rng.u8(4..8), rng.u8(..5), rng.u8(..), rng.u8(..)]),
            }
        }
        input.extend((0..rng.usize(..40)).map(|_| rng.u8(..)));
        messages += harness::run(&input);
    }
    assert!(messages > 300, "only {messages} messages got through");
}
