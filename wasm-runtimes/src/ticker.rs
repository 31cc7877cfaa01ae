//! The clock that makes running wasm code yield, so that it can be stopped and can share a thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);

/// Advances an engine's epoch while any code runs, and sleeps otherwise.
pub struct Ticker {
    running: Arc<AtomicUsize>,
    thread: Thread,
}

impl Ticker {
    /// Starts the thread, which lasts as long as the process.
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let count = running.clone();
        let handle = thread::Builder::new().stack_size(64 << 10).spawn(move || {
            loop {
                thread::sleep(TICK);
                engine.increment_epoch();
                while count.load(Ordering::Acquire) == 0 {
                    thread::park();
                }
            }
        })?;
        Ok(Self { running, thread: handle.thread().clone() })
    }

    /// Keeps the clock going until the guard is dropped.
    pub fn run(&self) -> Running<'_> {
        self.running.fetch_add(1, Ordering::Release);
        self.thread.unpark();
        Running(&self.running)
    }
}

/// Keeps a [`Ticker`] going until it is dropped.
pub struct Running<'a>(&'a AtomicUsize);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}
