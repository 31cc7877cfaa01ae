//! The server's own memory that one key's requests, and its unread answers, take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::Bytes;

use crate::{Result, errors};

const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
pub struct Buffers(Arc<AtomicUsize>);

/// Bytes that count against a key's buffers until this is dropped.
pub struct Charge {
    buffers: Buffers,
    bytes: usize,
}

impl Buffers {
    /// Refuses `bytes` if there is no room for them.
    pub fn take(&self, bytes: usize) -> Result<Charge> {
        let mut charge = Charge { buffers: self.clone(), bytes: 0 };
        charge.add(bytes);
        if self.0.load(Relaxed) <= MAX_BYTES {
            Ok(charge)
        } else {
            Err(errors::busy("the key has 256M of requests and unread answers already"))
        }
    }

    /// Counts an answer until it has been sent. An answer is never refused.
    pub fn hold(&self, bytes: Vec<u8>) -> Bytes {
        struct Held(Vec<u8>, #[expect(dead_code, reason = "only its drop matters")] Charge);
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let mut charge = Charge { buffers: self.clone(), bytes: 0 };
        charge.add(bytes.len());
        Bytes::from_owner(Held(bytes, charge))
    }
}

impl Charge {
    /// Counts more bytes.
    pub fn add(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.buffers.0.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.buffers.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unread_answer_takes_the_room_of_a_request() {
        let buffers = Buffers::default();
        let _request = buffers.take(MAX_BYTES - 1).unwrap();
        let answer = buffers.hold(vec![0; 2]);
        assert!(buffers.take(0).is_err());
        drop(answer);
        assert!(buffers.take(1).is_ok());
    }
}
