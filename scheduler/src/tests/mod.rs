//! Tests of the escalation loop and of a session's states, on [scripted tiers](fake).

mod commands;
mod concurrency;
mod contexts;
mod fake;
mod one_shot;
mod saving;

use std::sync::Arc;
use std::time::Duration;

use rung_store::{Silent, Store};
use rung_tiers::agent::Command;
use rung_tiers::{Ending, TierServices};
use tempfile::TempDir;

use self::fake::{FakeTier, World};
use crate::{
    Cell, CommandEvent, ContextId, Data, Follower, Job, Outcome, Placed, Scheduler, Script,
    SessionHandle, Slot, Status, TierName, Work,
};

/// A scheduler with a fake wasm tier and a fake VM tier.
struct Bench {
    scheduler: Scheduler,
    world: Arc<World>,
    folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        Self::with_tiers(&[TierName::Wasm, TierName::Vm])
    }

    fn with_tiers(names: &[TierName]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().join("cache")).unwrap();
        let services = TierServices::new(store, Arc::default(), Arc::new(Silent));
        let world = Arc::new(World::default());
        let tiers = names.iter().map(|name| FakeTier::named(*name, &world, &services)).collect();
        Self { scheduler: Scheduler::with_tiers(services, tiers), world, folder }
    }

    fn session(&self) -> SessionHandle {
        self.session_of(job(""))
    }

    fn session_of(&self, job: Job) -> SessionHandle {
        SessionHandle::new(self.scheduler.session(job, Box::pin(tokio::io::empty())).unwrap())
    }

    fn data(&self) -> Data {
        Data::at(self.folder.path().join("data")).unwrap()
    }

    fn slot(&self, name: &str) -> Slot {
        self.data().claim(Data::SESSION, name).unwrap()
    }
}

fn job(code: &str) -> Job {
    let mut job = Job::new(Work::Python(Script::inline(code)));
    job.policy.timeout = Some(Duration::from_secs(20));
    job
}

fn id(context: &str) -> ContextId {
    ContextId::new(context).unwrap()
}

fn cell(context: &str, code: &str) -> Cell {
    Cell { context: Some(id(context)), ..Cell::new(code) }
}

/// Queues a cell at once.
fn run(
    session: &SessionHandle,
    context: &str,
    code: &str,
) -> impl Future<Output = Outcome> + use<> {
    let placed = session.run(cell(context, code), drop);
    async {
        match placed.await {
            Placed::Here(outcome) => outcome,
            Placed::HandedOver(handover) => panic!("{handover:?}"),
        }
    }
}

/// Returns the tier and the output of work that must have succeeded.
#[track_caller]
fn seen(outcome: &Outcome) -> (TierName, &str) {
    assert_eq!(outcome.status, Status::Ok, "{outcome:?}");
    (outcome.tier().unwrap(), str::from_utf8(&outcome.stdout).unwrap())
}

async fn start(session: &SessionHandle, code: &str) -> Follower {
    session.start(Command { words: vec![code.into()], ..Command::default() }).await.unwrap()
}

async fn finish(mut command: Follower) -> String {
    let mut output = Vec::new();
    loop {
        match command.next().await.unwrap() {
            CommandEvent::Output(piece) => output.extend(piece.bytes),
            CommandEvent::Exited(ending) => {
                assert_eq!(ending, Ending::Code(0));
                return String::from_utf8(output).unwrap();
            }
        }
    }
}

async fn command(session: &SessionHandle, code: &str) -> String {
    finish(start(session, code).await).await
}

fn tiers(session: &SessionHandle) -> Vec<(String, TierName)> {
    session.contexts().into_iter().map(|context| (context.id.to_string(), context.tier)).collect()
}
