//! Whatever a guest writes, the host's end of a channel neither panics, hangs nor swells.

#![expect(clippy::unwrap_used, clippy::expect_used, reason = "the harness fails by panicking")]

mod harness;

use fastrand::Rng;
use rung_wire::Channel;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::header;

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

/// Sends two streams less than a window each, a byte to a frame. Returns whether the host took it.
async fn takes_crumbs(reads: bool) -> bool {
    let (near, mut far) = tokio::io::duplex(64 << 10);
    let (_channel, mut incoming) = Channel::host(near, 2);
    let mut unread = Vec::new();
    for id in [2, 4] {
        far.write_all(&header(0, 1, id, 0)).await.unwrap();
        let mut stream = incoming.recv().await.unwrap();
        let crumbs = [header(0, 0, id, 1), vec![7]].concat().repeat(150_000);
        if far.write_all(&crumbs).await.is_err() {
            return false;
        } else if reads {
            stream.read_exact(&mut vec![0; 150_000]).await.unwrap();
        }
        unread.push(stream);
    }
    true
}

#[tokio::test]
async fn too_many_unread_frames_close_the_channel() {
    assert!(takes_crumbs(true).await);
    assert!(!takes_crumbs(false).await);
}
