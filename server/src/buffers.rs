//! The server's own memory that one key's requests, and its unread answers, take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::Bytes;

use crate::Fault;

const MOST: usize = 256 << 20;

#[derive(Clone, Default)]
pub struct Buffers(Arc<AtomicUsize>);

/// Bytes that count until this is dropped.
pub struct Charge(Buffers, usize);

impl Buffers {
    /// Refuses `bytes` if there is no room for them.
    pub fn take(&self, bytes: usize) -> Result<Charge, Fault> {
        let mut charge = Charge(self.clone(), 0);
        charge.add(bytes);
        match self.0.load(Relaxed) <= MOST {
            true => Ok(charge),
            false => Err(Fault::busy("the key has 256M of requests and unread answers already")),
        }
    }

    /// An answer, which cannot be refused, and counts until it has been sent.
    pub fn hold(&self, bytes: Vec<u8>) -> Bytes {
        struct Held(Vec<u8>, #[expect(dead_code, reason = "only its drop matters")] Charge);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let mut charge = Charge(self.clone(), 0);
        charge.add(bytes.len());
        Bytes::from_owner(Held(bytes, charge))
    }
}

impl Charge {
    /// Counts more bytes.
    pub fn add(&mut self, bytes: usize) {
        self.1 += bytes;
        self.0.0.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unread_answer_takes_the_room_of_a_request() {
        let buffers = Buffers::default();
        let (_request, answer) = (buffers.take(MOST - 1).unwrap(), buffers.hold(vec![0; 2]));
        assert!(buffers.take(0).is_err());
        drop(answer);
        assert!(buffers.take(1).is_ok());
    }
}
