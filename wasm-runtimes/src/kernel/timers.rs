//! A process's timers, each of which is a task while it is armed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::scheduler::TaskId;
use super::signals::SignalInfo;
use super::{Errno, Error, Kernel, Result, Signals};

/// The timers of `timer_create` that a process may have.
const MAX_TIMERS: usize = 16;

/// When a timer fires.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    /// The time until it next does, or zero for never.
    pub left: Duration,
    /// The time from then until it does again, or zero for never.
    pub interval: Duration,
}

pub struct Timer {
    info: SignalInfo,
    armed: Option<Armed>,
}

/// A timer's task, until this is dropped.
struct Armed {
    kernel: Arc<Kernel>,
    task: TaskId,
    first: Instant,
    interval: Duration,
}

impl Drop for Armed {
    fn drop(&mut self) {
        self.kernel.scheduler.cancel(self.task);
    }
}

impl Timer {
    pub fn get(&self) -> Setting {
        let Some(Armed { first, interval, .. }) = self.armed else { return Setting::default() };
        let next = next_after(Instant::now(), first, interval);
        Setting { left: next.map_or(Duration::ZERO, |next| next - Instant::now()), interval }
    }

    /// Returns the setting that it had before.
    pub fn set(&mut self, kernel: &Arc<Kernel>, signals: &Arc<Signals>, new: Setting) -> Setting {
        let old = self.get();
        self.armed = (!new.left.is_zero()).then(|| {
            let first = Instant::now() + new.left;
            let fire = fire(signals.clone(), self.info, first, new.interval);
            let task = kernel.scheduler.spawn(Arc::default(), fire);
            Armed { kernel: kernel.clone(), task, first, interval: new.interval }
        });
        old
    }
}

async fn fire(
    signals: Arc<Signals>,
    info: SignalInfo,
    first: Instant,
    interval: Duration,
) -> Result<()> {
    let mut next = Some(first);
    while let Some(deadline) = next {
        sleep_until(deadline).await;
        signals.send(info)?;
        next = next_after(Instant::now(), first, interval);
    }
    Ok(())
}

/// Returns when a timer fires next, if it does.
fn next_after(now: Instant, first: Instant, interval: Duration) -> Option<Instant> {
    if now < first {
        return Some(first);
    }
    let into_interval = (now - first).as_nanos().checked_rem(interval.as_nanos())?;
    Some(now + (interval - Duration::from_nanos(into_interval.try_into().ok()?)))
}

pub struct Timers {
    /// The timer of `alarm` and `setitimer`.
    pub real: Timer,
    created: BTreeMap<i32, Timer>,
    next_id: i32,
}

impl Default for Timers {
    fn default() -> Self {
        let info = SignalInfo { signal: libc::SIGALRM, code: libc::SI_KERNEL, source: 0, value: 0 };
        Self { real: Timer { info, armed: None }, created: BTreeMap::new(), next_id: 0 }
    }
}

impl Timers {
    /// Adds a timer that sends a signal with a value, or else `SIGALRM` with its own number.
    pub fn create(&mut self, event: Option<(i32, u64)>) -> Result<i32> {
        if self.created.len() >= MAX_TIMERS || self.next_id == i32::MAX {
            return Err(Error::unsupported("a process with many timers"));
        }
        let id = self.next_id;
        self.next_id += 1;
        let (signal, value) = event.unwrap_or((libc::SIGALRM, id.cast_unsigned().into()));
        let info = SignalInfo { signal, code: libc::SI_TIMER, source: id, value };
        self.created.insert(id, Timer { info, armed: None });
        Ok(id)
    }

    pub fn find(&mut self, id: i32) -> Result<&mut Timer> {
        Ok(self.created.get_mut(&id).ok_or(Errno::INVAL)?)
    }

    pub fn delete(&mut self, id: i32) -> Result<()> {
        Ok(self.created.remove(&id).map(drop).ok_or(Errno::INVAL)?)
    }

    pub fn delete_created(&mut self) {
        self.created.clear();
    }
}
