//! Pipes, with the sixteen pages of Linux's `fs/pipe.c`.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::kernel::{Errno, MemoryBudget, Reservation, Result};

/// The most bytes that one write puts in without another's between them.
const PAGE: usize = 4096;
const PAGES: usize = 16;
pub const CAPACITY: u64 = (PAGES * PAGE) as u64;

pub struct Pipe {
    /// Tells the pipe from the command's others.
    pub number: u64,
    pub made: SystemTime,
    state: Mutex<State>,
    _reservation: Reservation,
}

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    pages: VecDeque<Page>,
    readers: i32,
    writers: i32,
    /// The processes that wait for any change.
    waiting: Vec<Waker>,
}

/// A page's place in the pipe is free only once all of it has been read.
struct Page {
    written: usize,
    unread: usize,
}

impl State {
    fn wake(&mut self) {
        for waker in self.waiting.drain(..) {
            waker.wake();
        }
    }

    fn wait(&mut self, context: &Context<'_>) {
        if self.waiting.iter().any(|waker| waker.will_wake(context.waker())) {
            return;
        }
        // Processes that have given up waiting must not pile up.
        if self.waiting.len() >= 64 {
            self.wake();
        }
        self.waiting.push(context.waker().clone());
    }
}

impl Pipe {
    pub fn new(number: u64, budget: &Arc<MemoryBudget>) -> Result<Arc<Self>> {
        let _reservation = budget.reserve(CAPACITY)?;
        Ok(Arc::new(Self {
            number,
            made: SystemTime::now(),
            state: Mutex::default(),
            _reservation,
        }))
    }

    /// Counts an end that has been opened (1) or closed (-1).
    pub fn count_ends(&self, reads: bool, writes: bool, step: i32) {
        let mut state = self.state.lock();
        state.readers += i32::from(reads) * step;
        state.writers += i32::from(writes) * step;
        state.wake();
    }

    pub fn unread(&self) -> usize {
        self.state.lock().bytes.len()
    }

    /// Reads what is there, which is nothing only once every writer has gone.
    pub fn poll_read(&self, context: &Context<'_>, buffer: &mut [u8]) -> Poll<usize> {
        let state = &mut *self.state.lock();
        if state.bytes.is_empty() && state.writers > 0 {
            state.wait(context);
            return Poll::Pending;
        }
        let count = buffer.len().min(state.bytes.len());
        // The queue has that many bytes.
        let _ = state.bytes.read_exact(&mut buffer[..count]);
        let mut left = count;
        while let Some(page) = state.pages.front_mut() {
            if left < page.unread {
                page.unread -= left;
                break;
            }
            left -= page.unread;
            state.pages.pop_front();
            state.wake();
        }
        Poll::Ready(count)
    }

    /// Writes as much of `data` as fits, which is not nothing. Only the start of a write can share
    /// a page with an earlier one.
    pub fn poll_write(
        &self,
        context: &Context<'_>,
        data: &[u8],
        is_start: bool,
    ) -> Poll<std::result::Result<usize, Errno>> {
        let state = &mut *self.state.lock();
        if state.readers == 0 {
            return Poll::Ready(Err(Errno::PIPE));
        }
        let mut count = 0;
        let odd = data.len() % PAGE;
        if let Some(last) = state.pages.back_mut()
            && is_start
            && last.written + odd <= PAGE
        {
            last.written += odd;
            last.unread += odd;
            count = odd;
        }
        while count < data.len() && state.pages.len() < PAGES {
            let length = PAGE.min(data.len() - count);
            state.pages.push_back(Page { written: length, unread: length });
            count += length;
        }
        if count == 0 {
            state.wait(context);
            return Poll::Pending;
        }
        state.bytes.extend(&data[..count]);
        state.wake();
        Poll::Ready(Ok(count))
    }

    /// Returns an end's `poll` events, and has `context` woken when they may have changed.
    pub fn events(&self, context: &Context<'_>, reads: bool, writes: bool) -> i16 {
        let mut state = self.state.lock();
        state.wait(context);
        let events = [
            (reads && !state.bytes.is_empty(), libc::POLLIN | libc::POLLRDNORM),
            (reads && state.writers == 0, libc::POLLHUP),
            (writes && state.pages.len() < PAGES, libc::POLLOUT | libc::POLLWRNORM),
            (writes && state.readers == 0, libc::POLLERR),
        ];
        events.into_iter().filter(|(holds, _)| *holds).fold(0, |all, (_, bits)| all | bits)
    }
}
