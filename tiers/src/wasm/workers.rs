//! The worker processes, each of which holds many sandboxes of one runtime and one tenant.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rung_jail::{Budget, Profile};
use rung_wasm_runtimes::{MAX_MEMORY, Worker};
use rung_wire::Channel;
use tokio::sync::Mutex;

use super::Runtime;
use crate::child::{Link, Role, enter_jail};
use crate::{Children, Error, Result};

/// The sandboxes of one worker. Each slot costs a little at every start, so more jobs than this get
/// more workers.
const CAPACITY: u32 = 16;
/// The idle workers that are kept for each processor, of all tenants together.
const IDLE_WORKERS: usize = 4;
/// How long an idle one is kept, unless it has the plain, current runtime.
const LINGER: Duration = Duration::from_secs(60);
const MAX_STREAMS: usize = 256;
/// A worker runs on one thread. Each sandbox has its own limit, and may keep a copy of its memory.
const BUDGET: Budget = Budget { memory: 2 * MAX_MEMORY * CAPACITY as u64, threads: 16, cpus: 2 };

pub const WORKER: Role = Role { name: c"rung-worker", title: "the wasm worker", main: serve };

#[derive(Default)]
pub struct Workers {
    processors: OnceLock<usize>,
    /// The one that was used longest ago comes first.
    hands: Mutex<Vec<Hand>>,
}

/// A worker, and what it serves.
struct Hand {
    runtime: Arc<Runtime>,
    tenant: Arc<str>,
    link: Arc<Link>,
    used: Instant,
}

impl Hand {
    /// Each sandbox holds its worker.
    fn load(&self) -> usize {
        Arc::strong_count(&self.link) - 1
    }
}

impl Workers {
    fn processors(&self) -> usize {
        *self.processors.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The longest idle worker, else a new one while there are processors for it, else the least busy.
    pub async fn get(
        &self,
        children: &Children,
        runtime: &Arc<Runtime>,
        tenant: &Arc<str>,
    ) -> Result<Arc<Link>> {
        let mut hands = self.hands.lock().await;
        self.dismiss(&mut hands);
        let suitable = || {
            let suits = |it: &Hand| it.tenant == *tenant && it.runtime.maps_the_same(runtime);
            let loads = hands.iter().enumerate().filter(move |(_, it)| suits(it));
            loads.map(|(at, it)| (it.load(), at)).filter(|(load, _)| *load < CAPACITY as usize)
        };
        if let Some((load, at)) = suitable().min() {
            // One that has just answered is still resetting that instance, so two take turns.
            let wanted = if load == 0 { self.processors().min(2) } else { self.processors() };
            if suitable().count() >= wanted {
                hands[at].used = Instant::now();
                let link = hands[at].link.clone();
                hands[at..].rotate_left(1);
                return Ok(link);
            }
        }
        let mut files = Vec::new();
        for part in runtime.native.iter().chain([&runtime.parts[2]]).chain(runtime.bundle()) {
            files.push(part.reopen()?.into());
        }
        let (child, pipe) = children.spawn(WORKER, &[], files, BUDGET).await?;
        // The worker's own streams are refused: wasm has no way out.
        let channel = Channel::host(pipe, MAX_STREAMS).0;
        let link = Arc::new(Link { child: child.into(), channel });
        let (runtime, tenant) = (runtime.clone(), tenant.clone());
        hands.push(Hand { runtime, tenant, link: link.clone(), used: Instant::now() });
        Ok(link)
    }

    /// Ends the idle workers that new jobs are not likely to need.
    pub async fn tidy(&self) {
        self.dismiss(&mut *self.hands.lock().await);
    }

    fn dismiss(&self, hands: &mut Vec<Hand>) {
        let idle = hands.iter().filter(|it| it.load() == 0).count();
        let mut excess = idle.saturating_sub(IDLE_WORKERS * self.processors());
        hands.retain(|it| {
            let is_stale = || !it.runtime.is_usual && it.used.elapsed() > LINGER;
            let goes = it.load() == 0 && (excess > 0 || is_stale());
            excess = excess.saturating_sub(goes.into());
            !goes && !it.link.channel.is_closed()
        });
    }
}

/// The worker process. It has no arguments, so that it can be started before its job is known.
fn serve(_: Vec<OsString>) -> Result<()> {
    let mut given = rung_jail::inherit_all()?;
    let bundle = if given.len() > 4 { given.pop().map(File::from) } else { None };
    let [parent, code, memory, pack] = given.try_into().map_err(|_| rung_jail::Error::NotAChild)?;
    let parent = UnixStream::from(parent);
    let files = [code, memory, pack].map(File::from);
    let worker = Worker::load(files, bundle, CAPACITY).map_err(Error::failed)?;
    enter_jail(&parent, &Profile::worker())?;
    worker.serve(parent).map_err(Error::failed)
}
