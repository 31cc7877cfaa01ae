//! Who gets to run: by processors and memory, through a bounded queue that is fair between keys.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rung_scheduler::{ByteSize, Policy};
use tokio::sync::oneshot;

use crate::{Error, Key, Quotas, Result, errors};

/// The longest wait in the queue.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);
/// Jobs wait for timers, tools and the network, so each processor takes several.
const JOBS_PER_PROCESSOR: usize = 8;

/// What a server has to give.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The jobs that run at once. One with several processors counts once for each.
    pub running: usize,
    /// What running jobs may use by their limits, together with what sessions hold.
    pub memory: ByteSize,
    /// The requests that wait.
    pub queue: usize,
}

impl Capacity {
    /// Returns a capacity by this host's processors, and four fifths of its memory or of its
    /// cgroup's.
    pub fn of_this_host() -> Self {
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        let system = rustix::system::sysinfo();
        let own = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = own.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
        let limits = std::path::Path::new(own).ancestors().filter_map(|group| {
            let path = format!("/sys/fs/cgroup/{}/memory.max", group.display());
            std::fs::read_to_string(path).ok()?.trim().parse().ok()
        });
        let memory = limits.fold(system.totalram * u64::from(system.mem_unit), u64::min);
        Self {
            running: JOBS_PER_PROCESSOR * processors,
            memory: ByteSize(memory / 5 * 4),
            queue: 256,
        }
    }
}

/// What one piece of work takes.
#[derive(Debug, Clone, Copy)]
pub struct Resources {
    pub cpus: usize,
    pub memory: u64,
}

#[derive(Clone)]
pub struct Admission(Arc<Mutex<State>>);

struct State {
    capacity: Capacity,
    used: Resources,
    accounts: HashMap<String, Account>,
    turns: u64,
    is_closed: bool,
}

#[derive(Default)]
struct Account {
    running: usize,
    memory: u64,
    quotas: Quotas,
    last_turn: u64,
    waiting: VecDeque<Waiter>,
}

/// A request in the queue.
struct Waiter {
    resources: Resources,
    grant: oneshot::Sender<Permit>,
}

impl Waiter {
    fn has_gone(&self) -> bool {
        self.grant.is_closed()
    }
}

/// Room to run, until it is dropped.
pub struct Permit {
    admission: Admission,
    key: String,
    resources: Resources,
}

/// The memory that a session holds between its turns.
pub struct Reservation {
    admission: Admission,
    key: String,
    bytes: u64,
}

/// What a server is doing now.
pub struct Load {
    pub running: usize,
    pub waiting: usize,
    pub memory: u64,
}

impl Load {
    pub fn is_idle(&self) -> bool {
        self.running + self.waiting == 0
    }
}

impl Admission {
    pub fn new(capacity: Capacity) -> Self {
        let used = Resources { cpus: 0, memory: 0 };
        let accounts = HashMap::new();
        Self(Arc::new(Mutex::new(State { capacity, used, accounts, turns: 0, is_closed: false })))
    }

    /// Refuses all that is not in the queue yet.
    pub fn close(&self) {
        self.0.lock().is_closed = true;
    }

    pub fn check_open(&self) -> Result<()> {
        if self.0.lock().is_closed { Err(errors::draining()) } else { Ok(()) }
    }

    /// Returns whether a job with the usual limits would start at once.
    pub fn has_room(&self) -> bool {
        let State { capacity, used, is_closed, .. } = &*self.0.lock();
        let usual = Policy::default().memory.min(ByteSize(capacity.memory.0 / 2));
        !is_closed && used.cpus < capacity.running && used.memory + usual.0 <= capacity.memory.0
    }

    /// Returns the most memory that one session of `key` may have.
    pub fn most_memory(&self, key: &Key) -> ByteSize {
        self.all_memory(key).min(key.ceiling().memory)
    }

    /// Returns the memory that all the work of `key` may have together.
    pub fn all_memory(&self, key: &Key) -> ByteSize {
        let all = self.0.lock().capacity.memory;
        key.quotas.memory.into_iter().fold(all, ByteSize::min)
    }

    pub fn load(&self) -> Load {
        let state = self.0.lock();
        let running = state.accounts.values().map(|account| account.running).sum();
        Load { running, waiting: state.waiting(), memory: state.used.memory }
    }

    /// Refuses at once what [`admit`](Self::admit) would not queue, before its job is built.
    pub fn check_room(&self, key: &Key) -> Result<()> {
        self.0.lock().account_to_shed(&key.id).map(drop)
    }

    pub async fn admit(&self, key: &Key, resources: Resources) -> Result<Permit> {
        self.check_open()?;
        let (grant, granted) = oneshot::channel();
        self.change(|state| state.enqueue(key, Waiter { resources, grant }))?;
        match tokio::time::timeout(QUEUE_TIMEOUT, granted).await {
            Ok(Ok(permit)) => Ok(permit),
            Ok(Err(_)) => Err(full()),
            Err(_) => {
                Err(errors::busy(format!("no memory or processor came free in {QUEUE_TIMEOUT:?}")))
            }
        }
    }

    /// Takes memory for a session, if there is that much.
    pub fn reserve(&self, key: &Key, bytes: u64) -> Result<Reservation> {
        let State { capacity, used, accounts, .. } = &mut *self.0.lock();
        let account = accounts.entry(key.id.clone()).or_default();
        let hint = "end or pause some sessions";
        if let Some(most) = key.quotas.memory.filter(|most| account.memory + bytes > most.0) {
            return Err(Error::quota(format!("the key's {most} of memory are taken")).hint(hint));
        } else if used.memory + bytes > capacity.memory.0 {
            return Err(errors::busy("the server's memory is taken").hint(hint));
        }
        used.memory += bytes;
        account.memory += bytes;
        Ok(Reservation { admission: self.clone(), key: key.id.clone(), bytes })
    }

    /// Makes a change, and then lets in whoever can run.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let result = change(&mut state);
        let granted: Vec<_> = std::iter::from_fn(|| state.next()).collect();
        drop(state);
        // Outside the lock, since a permit that nobody takes is dropped here.
        for (key, Waiter { resources, grant }) in granted {
            let _ = grant.send(Permit { admission: self.clone(), key, resources });
        }
        result
    }
}

fn full() -> Error {
    errors::busy("the server's queue is full")
}

impl State {
    fn waiting(&self) -> usize {
        self.accounts.values().map(|account| account.waiting.len()).sum()
    }

    fn recount(&mut self, key: &str, before: u64, after: u64) {
        let own = &mut self.accounts.entry(key.into()).or_default().memory;
        *own = *own - before + after;
        self.used.memory = self.used.memory - before + after;
    }

    /// Returns the account that must give up a place, if the queue is full, for `key` to have one.
    fn account_to_shed(&mut self, key: &str) -> Result<Option<&mut Account>> {
        if self.waiting() >= self.capacity.queue {
            for account in self.accounts.values_mut() {
                account.waiting.retain(|waiter| !waiter.has_gone());
            }
        }
        if self.waiting() < self.capacity.queue {
            return Ok(None);
        }
        let own = self.accounts.get(key).map_or(0, |account| account.waiting.len());
        let longest = self.accounts.values_mut().max_by_key(|other| other.waiting.len());
        longest.filter(|longest| longest.waiting.len() > own + 1).map(Some).ok_or_else(full)
    }

    fn enqueue(&mut self, key: &Key, waiter: Waiter) -> Result<()> {
        let all = key.quotas.memory.into_iter().fold(self.capacity.memory, ByteSize::min);
        let asked = ByteSize(waiter.resources.memory);
        if asked > all {
            return Err(Error::unsupported(format!(
                "the job needs {asked}, and there is only {all}"
            ))
            .hint("ask for less memory"));
        }
        if let Some(longest) = self.account_to_shed(&key.id)? {
            longest.waiting.pop_back();
        }
        let account = self.accounts.entry(key.id.clone()).or_default();
        account.quotas = key.quotas;
        account.waiting.push_back(waiter);
        Ok(())
    }

    /// Admits a request of the key that runs least, of those whose first request fits. A key that
    /// runs nothing does not wait for a processor, so that no key can shut another out.
    fn next(&mut self) -> Option<(String, Waiter)> {
        let Self { capacity, used, accounts, turns, .. } = self;
        for account in accounts.values_mut() {
            while account.waiting.pop_front_if(|waiter| waiter.has_gone()).is_some() {}
        }
        accounts.retain(|_, account| {
            account.running > 0 || account.memory > 0 || !account.waiting.is_empty()
        });
        let fits = |account: &Account| {
            account.waiting.front().is_some_and(|Waiter { resources, .. }| {
                let own = account
                    .quotas
                    .memory
                    .map_or(u64::MAX, |most| most.0.saturating_sub(account.memory));
                account.running < account.quotas.running
                    && (account.running == 0 || used.cpus + resources.cpus <= capacity.running)
                    && resources.memory <= capacity.memory.0.saturating_sub(used.memory).min(own)
            })
        };
        let ready = accounts.iter_mut().filter(|(_, other)| fits(other));
        let (key, account) = ready.min_by_key(|(_, ready)| (ready.running, ready.last_turn))?;
        let waiter = account.waiting.pop_front()?;
        let resources = waiter.resources;
        *turns += 1;
        used.cpus += resources.cpus;
        used.memory += resources.memory;
        account.memory += resources.memory;
        account.running += 1;
        account.last_turn = *turns;
        Some((key.clone(), waiter))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.admission.change(|state| {
            state.used.cpus -= self.resources.cpus;
            state.recount(&self.key, self.resources.memory, 0);
            if let Some(account) = state.accounts.get_mut(&self.key) {
                account.running -= 1;
            }
        });
    }
}

impl Permit {
    /// Returns the bytes that the permit counts.
    pub fn memory(&self) -> u64 {
        self.resources.memory
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Changes the amount. This is never refused, since the memory is in use already.
    pub fn set(&mut self, bytes: u64) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if before != bytes {
            self.admission.change(|state| state.recount(&self.key, before, bytes));
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures_util::FutureExt;

    use super::*;

    const SMALL: Resources = Resources { cpus: 1, memory: 10 };

    type Asking<'a> = Pin<Box<dyn Future<Output = Result<Permit>> + 'a>>;

    fn key(name: &str) -> Key {
        Key::from_policy(name, "", std::path::Path::new(""), &Default::default()).unwrap()
    }

    fn answer(asking: &mut Asking<'_>) -> Option<Result<Permit, &'static str>> {
        asking.now_or_never().map(|result| result.map_err(|error| error.code.as_str()))
    }

    #[tokio::test]
    async fn a_flood_from_one_key_neither_fills_the_queue_nor_goes_first() {
        let admission = Admission::new(Capacity { running: 3, memory: ByteSize(1000), queue: 3 });
        let loud = key("loud");
        let quiet = key("quiet");
        let ask = |key| -> Asking<'_> { Box::pin(admission.admit(key, SMALL)) };
        let mut running: Vec<_> =
            (0..3).map(|_| answer(&mut ask(&loud)).unwrap().unwrap()).collect();
        let mut waiting = [(); 3].map(|()| ask(&loud));
        assert!(waiting.iter_mut().all(|asking| answer(asking).is_none()));
        assert_eq!(answer(&mut ask(&loud)).unwrap().err(), Some("busy"));

        let _first = answer(&mut ask(&quiet)).unwrap().unwrap();
        assert_eq!(answer(&mut waiting[2]).unwrap().err(), Some("busy"));
        let mut second = ask(&quiet);
        assert!(answer(&mut second).is_none());
        running.truncate(1);
        let next = answer(&mut waiting[0]);
        let _kept = running.pop();
        assert!(next.is_some_and(|result| result.is_ok()));
        assert!(answer(&mut second).is_some_and(|result| result.is_ok()));
    }

    #[tokio::test]
    async fn memory_that_sessions_hold_is_not_given_out_again() {
        let admission = Admission::new(Capacity { running: 9, memory: ByteSize(25), queue: 9 });
        let mut small = key("b");
        let key = key("a");
        small.quotas.memory = Some(ByteSize(2));
        let mut reservation = admission.reserve(&key, 20).unwrap();
        let refusal =
            |key, bytes| admission.reserve(key, bytes).err().map(|error| error.code.as_str());
        assert_eq!(
            [refusal(&key, 6), refusal(&small, 3), refusal(&small, 2)],
            [Some("busy"), Some("quota"), None]
        );
        let mut asking: Asking<'_> = Box::pin(admission.admit(&key, SMALL));
        assert!(answer(&mut asking).is_none());
        reservation.set(15);
        drop((answer(&mut asking).unwrap().unwrap(), reservation));
        let too_large = admission.admit(&key, Resources { cpus: 1, memory: 26 }).await;
        assert_eq!(
            (too_large.err().unwrap().code.as_str(), admission.load().memory),
            ("unsupported", 0)
        );
    }
}
