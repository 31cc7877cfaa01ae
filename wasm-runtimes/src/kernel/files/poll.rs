//! `poll` and `select`. Only pipes and the job's input are ever not ready.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::ProcessFiles;
use super::open_file::{Object, OpenFile};
use crate::host::tree::{Device, Node};
use crate::kernel::{Errno, Error, ProcessMemory, Result, Signals, int};

const IN: i16 = libc::POLLIN | libc::POLLRDNORM;
const OUT: i16 = libc::POLLOUT | libc::POLLWRNORM;
/// The events that make a descriptor ready in each of `select`'s sets.
const SETS: [i16; 3] = [IN | libc::POLLHUP | libc::POLLERR, OUT | libc::POLLERR, libc::POLLPRI];
/// The most descriptors that one call waits for.
const MAX_WAITS: u64 = 4096;
/// How long input that the caller has at hand is given to arrive. In Linux it is in the pipe before
/// the program starts.
const INPUT_DELAY: Duration = Duration::from_millis(20);

/// One descriptor that is waited for.
struct Wait {
    /// `None` for a descriptor that is not open.
    file: Option<Arc<OpenFile>>,
    wanted: i16,
    ready: i16,
}

/// The form of a call's time limit, and its address.
#[derive(Clone, Copy)]
pub enum Limit {
    Milliseconds(i32),
    Timespec(u64),
    Timeval(u64),
}

impl Limit {
    fn read(self, memory: &ProcessMemory<'_>) -> Result<Option<Duration>> {
        match self {
            Self::Milliseconds(count) => Ok(count.try_into().ok().map(Duration::from_millis)),
            Self::Timespec(0) | Self::Timeval(0) => Ok(None),
            Self::Timespec(address) => memory.timespec(address).map(Some),
            Self::Timeval(address) => memory.timeval(address).map(Some),
        }
    }

    fn write_rest(self, memory: &mut ProcessMemory<'_>, rest: Duration) -> Result<()> {
        match self {
            Self::Milliseconds(_) | Self::Timespec(0) | Self::Timeval(0) => Ok(()),
            Self::Timespec(address) => memory.write_timespec(address, rest),
            Self::Timeval(address) => memory.write_timeval(address, rest),
        }
    }
}

impl ProcessFiles {
    pub(super) async fn poll(
        &self,
        signals: &Signals,
        memory: &mut ProcessMemory<'_>,
        [address, count]: [u64; 2],
        limit: Limit,
    ) -> Result<u64> {
        let count = count & u64::from(u32::MAX);
        if count > self.open_files_limit.into() {
            return Err(Errno::INVAL.into());
        }
        check_count(count)?;
        let (records, _) = memory.bytes(address, 8 * count)?.as_chunks::<8>();
        let wait = |&[a, b, c, d, low, high, ..]: &[u8; 8]| {
            let always = libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;
            let fd = u64::try_from(i32::from_le_bytes([a, b, c, d])).ok();
            let wanted = fd.map_or(0, |_| i16::from_le_bytes([low, high]) | always);
            Wait { file: fd.and_then(|fd| self.file(fd).ok().cloned()), wanted, ready: 0 }
        };
        let mut waits: Vec<_> = records.iter().map(wait).collect();
        self.wait_for_any(signals, memory, &mut waits, limit).await?;
        let (records, _) = memory.bytes_mut(address, 8 * count)?.as_chunks_mut::<8>();
        for (record, wait) in records.iter_mut().zip(&waits) {
            record[6..].copy_from_slice(&wait.ready.to_le_bytes());
        }
        Ok(waits.iter().filter(|wait| wait.ready != 0).count() as u64)
    }

    pub(super) async fn select(
        &self,
        signals: &Signals,
        memory: &mut ProcessMemory<'_>,
        [count, sets @ ..]: [u64; 4],
        limit: Limit,
    ) -> Result<u64> {
        let count = u64::try_from(int(count)).map_err(|_| Errno::INVAL)?;
        check_count(count)?;
        let length = count.div_ceil(64) * 8;
        let mut waits = Vec::new();
        // The set and the descriptor of each wait.
        let mut places = Vec::new();
        for (address, wanted) in sets.into_iter().zip(SETS).filter(|(address, _)| *address != 0) {
            let bits = memory.bytes(address, length)?;
            let is_set = |(index, _): &(usize, u64)| bits[index / 8] >> (index % 8) & 1 != 0;
            for (index, fd) in (0..count).enumerate().filter(is_set) {
                waits.push(Wait { file: Some(self.file(fd)?.clone()), wanted, ready: 0 });
                places.push((address, index));
            }
        }
        self.wait_for_any(signals, memory, &mut waits, limit).await?;
        for address in sets.into_iter().filter(|address| *address != 0) {
            memory.bytes_mut(address, length)?.fill(0);
        }
        let mut ready = 0;
        for (_, (address, index)) in waits.iter().zip(places).filter(|(wait, _)| wait.ready != 0) {
            memory.bytes_mut(address, length)?[index / 8] |= 1 << (index % 8);
            ready += 1;
        }
        Ok(ready)
    }

    async fn wait_for_any(
        &self,
        signals: &Signals,
        memory: &mut ProcessMemory<'_>,
        waits: &mut [Wait],
        limit: Limit,
    ) -> Result<()> {
        let time = limit.read(memory)?;
        let start = Instant::now();
        let input = self.link().input();
        let is_input = |file: &Arc<OpenFile>| file.node() == Some(Node::Device(Device::Stdin));
        let wants_input = waits.iter().any(|wait| wait.file.as_ref().is_some_and(is_input));
        let mut expired = pin!(async {
            match time {
                Some(time) if wants_input => sleep(time.max(INPUT_DELAY)).await,
                // The timer would round a wait of nothing up to a millisecond.
                Some(Duration::ZERO) => {}
                Some(time) => sleep(time).await,
                None => pending().await,
            }
        });
        let mut more_input = pin!(async {
            if wants_input {
                input.ready().await;
            }
            pending::<()>().await;
        });
        let any = poll_fn(|context| {
            let _ = more_input.as_mut().poll(context);
            for wait in waits.iter_mut() {
                let events = wait.file.as_ref().map_or(libc::POLLNVAL, |file| file.events(context));
                wait.ready = events & wait.wanted;
            }
            if waits.iter().any(|wait| wait.ready != 0) {
                return Poll::Ready(());
            }
            expired.as_mut().poll(context)
        });
        let waited = signals.interruptible(any).await;
        limit.write_rest(memory, time.unwrap_or_default().saturating_sub(start.elapsed()))?;
        waited.map_err(Error::without_restart)
    }
}

impl OpenFile {
    fn events(&self, context: &Context<'_>) -> i16 {
        match &self.object {
            Object::Pipe(pipe) => pipe.events(context, self.is_readable(), self.is_writable()),
            Object::Node(Node::Device(Device::Stdin)) => match self.system.link().input().waiting()
            {
                None => 0,
                Some(0) => libc::POLLHUP,
                Some(_) => IN,
            },
            Object::Node(Node::Device(Device::Stdout | Device::Stderr)) => OUT,
            Object::Node(Node::Device(Device::BlockingRandom)) => IN,
            Object::Node(_) => IN | OUT,
        }
    }
}

fn check_count(count: u64) -> Result<()> {
    if count > MAX_WAITS { Err(Error::unsupported("waiting for so many files")) } else { Ok(()) }
}
