//! Who gets to run: by processors and memory, through a bounded queue that is fair between keys.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rung_scheduler::{ByteSize, Policy};
use tokio::sync::oneshot;

use crate::{Fault, Key, Quotas, lock};

/// The longest wait in the queue.
const PATIENCE: Duration = Duration::from_secs(30);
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
    /// By this host's processors, and four fifths of its memory or of its cgroup's.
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
pub struct Need {
    pub cpus: usize,
    pub memory: u64,
}

#[derive(Clone)]
pub struct Admission(Arc<Mutex<State>>);

struct State {
    capacity: Capacity,
    used: Need,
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
    waiting: VecDeque<(Need, oneshot::Sender<Permit>)>,
}

/// Room to run, until it is dropped.
pub struct Permit {
    admission: Admission,
    key: String,
    need: Need,
}

/// The memory that a session holds between its turns.
pub struct Hold {
    admission: Admission,
    key: String,
    bytes: u64,
}

/// The present use.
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
        let (used, accounts) = (Need { cpus: 0, memory: 0 }, HashMap::new());
        Self(Arc::new(Mutex::new(State { capacity, used, accounts, turns: 0, is_closed: false })))
    }

    /// Refuses all that is not in the queue yet.
    pub fn close(&self) {
        lock(&self.0).is_closed = true;
    }

    pub fn check_open(&self) -> Result<(), Fault> {
        if lock(&self.0).is_closed { Err(Fault::draining()) } else { Ok(()) }
    }

    /// Whether a job with the usual limits would start at once.
    pub fn has_room(&self) -> bool {
        let State { capacity, used, is_closed, .. } = &*lock(&self.0);
        let usual = Policy::default().memory.min(ByteSize(capacity.memory.0 / 2));
        !is_closed && used.cpus < capacity.running && used.memory + usual.0 <= capacity.memory.0
    }

    /// The most memory that one session of `key` may have.
    pub fn most_memory(&self, key: &Key) -> ByteSize {
        let all = lock(&self.0).capacity.memory.min(key.ceiling().memory);
        key.quotas.memory.into_iter().fold(all, ByteSize::min)
    }

    pub fn load(&self) -> Load {
        let state = lock(&self.0);
        let running = state.accounts.values().map(|it| it.running).sum();
        Load { running, waiting: state.waiting(), memory: state.used.memory }
    }

    /// Refuses at once what [`admit`](Self::admit) would not queue, before its job is built.
    pub fn check_room(&self, key: &Key) -> Result<(), Fault> {
        lock(&self.0).loser(&key.id).map(drop)
    }

    pub async fn admit(&self, key: &Key, need: Need) -> Result<Permit, Fault> {
        self.check_open()?;
        let (grant, granted) = oneshot::channel();
        self.change(|state| state.enqueue(key, need, grant))?;
        match tokio::time::timeout(PATIENCE, granted).await {
            Ok(Ok(permit)) => Ok(permit),
            Ok(Err(_)) => Err(full()),
            Err(_) => Err(Fault::busy(format!("no memory or processor came free in {PATIENCE:?}"))),
        }
    }

    /// Takes memory for a session, if there is that much.
    pub fn hold(&self, key: &Key, bytes: u64) -> Result<Hold, Fault> {
        let State { capacity, used, accounts, .. } = &mut *lock(&self.0);
        let (account, hint) =
            (accounts.entry(key.id.clone()).or_default(), "end or pause some sessions");
        if let Some(most) = key.quotas.memory.filter(|most| account.memory + bytes > most.0) {
            return Err(Fault::quota(format!("the key's {most} of memory are taken")).hint(hint));
        } else if used.memory + bytes > capacity.memory.0 {
            return Err(Fault::busy("the server's memory is taken").hint(hint));
        }
        (used.memory, account.memory) = (used.memory + bytes, account.memory + bytes);
        Ok(Hold { admission: self.clone(), key: key.id.clone(), bytes })
    }

    /// Makes a change, and then lets in whoever can run.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let (result, granted) = {
            let mut state = lock(&self.0);
            (change(&mut state), std::iter::from_fn(|| state.next()).collect::<Vec<_>>())
        };
        // Outside the lock, since a permit that nobody takes is dropped here.
        for (key, need, grant) in granted {
            let _ = grant.send(Permit { admission: self.clone(), key, need });
        }
        result
    }
}

fn full() -> Fault {
    Fault::busy("the server's queue is full")
}

impl State {
    fn waiting(&self) -> usize {
        self.accounts.values().map(|it| it.waiting.len()).sum()
    }

    fn recount(&mut self, key: &str, before: u64, after: u64) {
        let own = &mut self.accounts.entry(key.into()).or_default().memory;
        (*own, self.used.memory) = (*own - before + after, self.used.memory - before + after);
    }

    /// The account that must give up a place, if the queue is full, for `key` to have one.
    fn loser(&mut self, key: &str) -> Result<Option<&mut Account>, Fault> {
        if self.waiting() >= self.capacity.queue {
            self.accounts.values_mut().for_each(|it| it.waiting.retain(|it| !it.1.is_closed()));
        }
        if self.waiting() < self.capacity.queue {
            return Ok(None);
        }
        let own = self.accounts.get(key).map_or(0, |it| it.waiting.len());
        let longest = self.accounts.values_mut().max_by_key(|it| it.waiting.len());
        longest.filter(|it| it.waiting.len() > own + 1).map(Some).ok_or_else(full)
    }

    fn enqueue(
        &mut self,
        key: &Key,
        need: Need,
        grant: oneshot::Sender<Permit>,
    ) -> Result<(), Fault> {
        let all = key.quotas.memory.into_iter().fold(self.capacity.memory, ByteSize::min);
        let asked = ByteSize(need.memory);
        if asked > all {
            return Err(Fault::unsupported(format!(
                "the job needs {asked}, and there is only {all}"
            ))
            .hint("ask for less memory"));
        }
        if let Some(loser) = self.loser(&key.id)? {
            loser.waiting.pop_back();
        }
        let account = self.accounts.entry(key.id.clone()).or_default();
        account.quotas = key.quotas;
        account.waiting.push_back((need, grant));
        Ok(())
    }

    /// Of the keys whose first request fits, the one that runs least. One that runs nothing does not
    /// wait for a processor, so that no key can shut another out.
    fn next(&mut self) -> Option<(String, Need, oneshot::Sender<Permit>)> {
        let Self { capacity, used, accounts, turns, .. } = self;
        for account in accounts.values_mut() {
            while account.waiting.pop_front_if(|it| it.1.is_closed()).is_some() {}
        }
        accounts.retain(|_, it| it.running > 0 || it.memory > 0 || !it.waiting.is_empty());
        let fits = |account: &Account| {
            account.waiting.front().is_some_and(|(need, _)| {
                let own = account
                    .quotas
                    .memory
                    .map_or(u64::MAX, |it| it.0.saturating_sub(account.memory));
                account.running < account.quotas.running
                    && (account.running == 0 || used.cpus + need.cpus <= capacity.running)
                    && need.memory <= capacity.memory.0.saturating_sub(used.memory).min(own)
            })
        };
        let ready = accounts.iter_mut().filter(|(_, it)| fits(it));
        let (key, account) = ready.min_by_key(|(_, it)| (it.running, it.last_turn))?;
        let (need, grant) = account.waiting.pop_front()?;
        (*turns, used.cpus, used.memory) =
            (*turns + 1, used.cpus + need.cpus, used.memory + need.memory);
        account.memory += need.memory;
        (account.running, account.last_turn) = (account.running + 1, *turns);
        Some((key.clone(), need, grant))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.admission.change(|state| {
            state.used.cpus -= self.need.cpus;
            state.recount(&self.key, self.need.memory, 0);
            state.accounts.get_mut(&self.key).into_iter().for_each(|it| it.running -= 1);
        });
    }
}

impl Hold {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// What has been taken already cannot be refused.
    pub fn set(&mut self, bytes: u64) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if before != bytes {
            self.admission.change(|state| state.recount(&self.key, before, bytes));
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;

    use futures_util::FutureExt;

    use super::*;

    const SMALL: Need = Need { cpus: 1, memory: 10 };

    type Asking<'a> = Pin<Box<dyn Future<Output = Result<Permit, Fault>> + 'a>>;

    fn key(name: &str) -> Key {
        Key::from_policy(name, "", std::path::Path::new("")).unwrap()
    }

    fn answer(asking: &mut Asking<'_>) -> Option<Result<Permit, &'static str>> {
        asking.now_or_never().map(|result| result.map_err(|fault| fault.code))
    }

    #[tokio::test]
    async fn a_flood_from_one_key_neither_fills_the_queue_nor_goes_first() {
        let admission = Admission::new(Capacity { running: 3, memory: ByteSize(1000), queue: 3 });
        let (loud, quiet) = (key("loud"), key("quiet"));
        let ask = |key| -> Asking<'_> { Box::pin(admission.admit(key, SMALL)) };
        let mut running: Vec<_> =
            (0..3).map(|_| answer(&mut ask(&loud)).unwrap().unwrap()).collect();
        let mut waiting = [(); 3].map(|()| ask(&loud));
        assert!(waiting.iter_mut().all(|it| answer(it).is_none()));
        assert_eq!(answer(&mut ask(&loud)).unwrap().err(), Some("busy"));

        let _first = answer(&mut ask(&quiet)).unwrap().unwrap();
        assert_eq!(answer(&mut waiting[2]).unwrap().err(), Some("busy"));
        let mut second = ask(&quiet);
        assert!(answer(&mut second).is_none());
        running.truncate(1);
        let (next, _kept) = (answer(&mut waiting[0]), running.pop());
        assert!(next.is_some_and(|it| it.is_ok()));
        assert!(answer(&mut second).is_some_and(|it| it.is_ok()));
    }

    #[tokio::test]
    async fn memory_that_sessions_hold_is_not_given_out_again() {
        let admission = Admission::new(Capacity { running: 9, memory: ByteSize(25), queue: 9 });
        let (key, mut small) = (key("a"), key("b"));
        small.quotas.memory = Some(ByteSize(2));
        let mut hold = admission.hold(&key, 20).unwrap();
        let refusal = |key, bytes| admission.hold(key, bytes).err().map(|fault| fault.code);
        assert_eq!(
            [refusal(&key, 6), refusal(&small, 3), refusal(&small, 2)],
            [Some("busy"), Some("quota"), None]
        );
        let mut asking: Asking<'_> = Box::pin(admission.admit(&key, SMALL));
        assert!(answer(&mut asking).is_none());
        hold.set(15);
        drop((answer(&mut asking).unwrap().unwrap(), hold));
        let too_large = admission.admit(&key, Need { cpus: 1, memory: 26 }).await;
        assert_eq!((too_large.err().unwrap().code, admission.load().memory), ("unsupported", 0));
    }
}
