//! The clock that makes running wasm code yield, so that it can be stopped and can share a thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);

/// Advances its engines' epochs while any code runs, and sleeps otherwise.
pub struct Ticker {
    running: Arc<AtomicUsize>,
    engines: Arc<Mutex<Vec<Engine>>>,
    ticks: Ticks,
    thread: Thread,
}

/// The count of a [`Ticker`]'s ticks.
#[derive(Clone, Default)]
pub struct Ticks(Arc<AtomicU64>);

impl Ticks {
    pub fn count(&self) -> u64 {
        self.0.load(Ordering::SeqCst)
    }

    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl Ticker {
    /// Starts the thread, which lasts as long as the process.
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let engines = Arc::new(Mutex::new(vec![engine]));
        let ticks = Ticks::default();
        let shared = (running.clone(), engines.clone(), ticks.clone());
        let handle = thread::Builder::new().stack_size(64 << 10).spawn(move || {
            let (running, engines, ticks) = shared;
            loop {
                thread::sleep(TICK);
                // The count comes first, so that code which meets its deadline sees the tick.
                ticks.advance();
                engines.lock().iter().for_each(Engine::increment_epoch);
                while running.load(Ordering::Acquire) == 0 {
                    thread::park();
                }
            }
        })?;
        Ok(Self { running, engines, ticks, thread: handle.thread().clone() })
    }

    /// Advances one more engine from now on.
    pub fn add(&self, engine: Engine) {
        self.engines.lock().push(engine);
    }

    pub fn ticks(&self) -> Ticks {
        self.ticks.clone()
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
