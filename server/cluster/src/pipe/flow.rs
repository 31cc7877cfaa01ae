//! One end's count of a pipe's frames: what to send, what to send again, and what to pass on.

use std::collections::VecDeque;

use axum::body::Bytes;

/// The frames that may be on their way, or wait for their reader.
const WINDOW: u64 = 16;
/// A frame's number, which is 0 if it has no bytes of its own; then its sender's two counts.
const HEAD: usize = 24;

/// A numbered frame with no bytes is its sender's last.
#[derive(Default)]
pub struct Flow {
    sent: u64,
    /// The last of the sent frames, which the other end has not said it has.
    unacknowledged: VecDeque<Bytes>,
    /// How many of the sent frames the other end's reader has taken.
    delivered: u64,
    sent_by_last_tick: u64,
    has_sent_end: bool,
    /// The frames that have come in order.
    received: u64,
    /// The last of the received frames, which the reader has not taken.
    pub waiting: VecDeque<Bytes>,
    has_received_end: bool,
}

impl Flow {
    pub fn has_room(&self) -> bool {
        !self.has_sent_end && self.sent - self.delivered < WINDOW
    }

    /// Returns whether neither end needs another frame.
    pub fn is_over(&self) -> bool {
        self.has_sent_end && self.has_received_end && self.unacknowledged.is_empty()
    }

    fn frame(&self, number: u64, bytes: &[u8]) -> Bytes {
        let taken = self.received - self.waiting.len() as u64;
        let head = [number, self.received, taken].map(u64::to_le_bytes);
        [head.as_flattened(), bytes].concat().into()
    }

    /// Returns a frame that has only the counts.
    pub fn receipt(&self) -> Bytes {
        self.frame(0, &[])
    }

    pub fn send(&mut self, bytes: Bytes) -> Bytes {
        self.sent += 1;
        self.has_sent_end = bytes.is_empty();
        self.unacknowledged.push_back(bytes.clone());
        self.frame(self.sent, &bytes)
    }

    pub fn receive(&mut self, frame: &Bytes) {
        let Some([number, received, taken]) = frame.as_chunks().0.first_chunk() else { return };
        let [number, received, taken] = [*number, *received, *taken].map(u64::from_le_bytes);
        while self.unacknowledged.len() as u64 > self.sent.saturating_sub(received) {
            self.unacknowledged.pop_front();
        }
        self.delivered = self.delivered.max(taken.min(self.sent));
        if number == self.received + 1 {
            self.received = number;
            self.has_received_end = frame.len() == HEAD;
            self.waiting.push_back(frame.slice(HEAD..));
        }
    }

    /// Returns a sign of life, or else all that is unacknowledged if some has been so for a whole
    /// tick.
    pub fn tick(&mut self) -> Vec<Bytes> {
        let first = self.sent + 1 - self.unacknowledged.len() as u64;
        if first <= std::mem::replace(&mut self.sent_by_last_tick, self.sent) {
            (first..).zip(&self.unacknowledged).map(|(at, bytes)| self.frame(at, bytes)).collect()
        } else {
            vec![self.receipt()]
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn all_arrives_once_and_in_order_whatever_is_lost_or_repeated(
            copies in prop::collection::vec(0..3usize, 0..400),
        ) {
            let mut ends = [Flow::default(), Flow::default()];
            let mut copies = copies.into_iter();
            let mut unsent = [0..50u8, 0..3];
            let mut got = [Vec::new(), Vec::new()];
            for side in [0, 1].repeat(500) {
                let own = &mut ends[side];
                prop_assert!(own.waiting.len() as u64 <= WINDOW);
                got[side].extend(own.waiting.pop_front().unwrap_or_default());
                let mut frames = own.tick();
                while own.has_room() {
                    frames.push(own.send(unsent[side].next().into_iter().collect()));
                }
                for frame in frames {
                    (0..copies.next().unwrap_or(1)).for_each(|_| ends[1 - side].receive(&frame));
                }
            }
            prop_assert_eq!(got, [(0..3).collect::<Vec<_>>(), (0..50).collect()]);
            prop_assert!(ends.iter().all(Flow::is_over));
        }
    }
}
