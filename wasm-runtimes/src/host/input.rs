//! The job's standard input, which all its processes share.

use std::collections::VecDeque;

use rung_wire::FromGuest;
use tokio::sync::{mpsc, watch};

/// What has come of the input and has not been read.
#[derive(Default)]
struct Queue {
    /// The rest of the piece that is being read.
    unread: VecDeque<u8>,
    /// The pieces after it. An empty one is the end of the input.
    pieces: VecDeque<Vec<u8>>,
    /// Whether the parent owes a piece.
    is_asked: bool,
}

impl Queue {
    fn is_ready(&self) -> bool {
        !self.unread.is_empty() || !self.pieces.is_empty()
    }
}

/// A handle on standard input. It holds nothing of the instance, so it can be waited on beside other things.
#[derive(Clone)]
pub struct Input {
    outgoing: mpsc::Sender<FromGuest>,
    queue: watch::Sender<Queue>,
}

impl Input {
    pub(super) fn new(outgoing: mpsc::Sender<FromGuest>) -> Self {
        Self { outgoing, queue: watch::Sender::default() }
    }

    /// Whether a read would not wait. If it would, the parent has been asked for more.
    pub async fn is_ready(&self) -> bool {
        let must_ask = || {
            let queue = self.queue.borrow();
            !queue.is_ready() && !queue.is_asked
        };
        if must_ask()
            && let Ok(permit) = self.outgoing.reserve().await
            && must_ask()
        {
            permit.send(FromGuest::WantStdin);
            self.queue.send_modify(|queue| queue.is_asked = true);
        }
        self.queue.borrow().is_ready()
    }

    /// Waits until a read would not. Cancelling it loses nothing.
    pub async fn ready(&self) {
        let mut queue = self.queue.subscribe();
        while !self.is_ready().await && queue.changed().await.is_ok() {}
    }

    /// Returns how many bytes a read would find, which is zero at the end, or `None` if it would wait.
    pub fn waiting(&self) -> Option<usize> {
        let queue = self.queue.borrow();
        match queue.unread.len() {
            0 => queue.pieces.front().map(Vec::len),
            length => Some(length),
        }
    }

    /// Returns at most `length` bytes, and none only at the end. Cancelling it loses nothing.
    pub async fn read(&self, length: usize) -> Vec<u8> {
        loop {
            self.ready().await;
            let permit = self.outgoing.reserve().await;
            if !self.has_unread() {
                // Another process may have been quicker.
                let Some(piece) = self.next_piece() else { continue };
                self.set_unread(piece);
            }
            let bytes = self.take(length);
            if let (Ok(permit), Ok(count @ 1..)) = (permit, u32::try_from(bytes.len())) {
                permit.send(FromGuest::StdinRead(count));
            }
            return bytes;
        }
    }

    pub(super) fn deliver(&self, piece: Vec<u8>) {
        self.queue.send_modify(|queue| {
            queue.pieces.push_back(piece);
            queue.is_asked = false;
        });
    }

    /// Notes that the parent no longer owes a piece, so that whoever still waits asks again.
    pub(super) fn lapse(&self) {
        self.queue.send_if_modified(|queue| std::mem::take(&mut queue.is_asked));
    }

    pub(super) fn has_unread(&self) -> bool {
        !self.queue.borrow().unread.is_empty()
    }

    pub(super) fn unread(&self) -> Vec<u8> {
        self.queue.borrow().unread.clone().into()
    }

    pub(super) fn set_unread(&self, bytes: Vec<u8>) {
        self.queue.send_modify(|queue| queue.unread = bytes.into());
    }

    pub(super) fn next_piece(&self) -> Option<Vec<u8>> {
        let mut piece = None;
        self.queue.send_modify(|queue| piece = queue.pieces.pop_front());
        piece
    }

    /// Takes at most `length` bytes of the piece that is being read.
    pub(super) fn take(&self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.queue.send_modify(|Queue { unread, .. }| {
            bytes = unread.drain(..length.min(unread.len())).collect();
        });
        bytes
    }
}
