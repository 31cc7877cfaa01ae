//! Finding the workers that have died, and dealing with what they had. Every member does this.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::RequestErrorKind;
use futures_util::future::join_all;
use tokio::sync::watch;

use crate::records::VersionedRecord;
use crate::roster::{Roster, State};
use crate::{Bus, Result, tunnel};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// How long a worker may have no connection, while this member has one.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a worker that NATS takes to be connected may not answer.
const PING_TIMEOUT: Duration = Duration::from_secs(30);
/// How often the sessions of workers that are gone are looked at again.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(30);

/// Marks each worker that stays silent as gone. It never ends.
pub async fn detect_dead_workers(bus: Arc<Bus>, roster: watch::Receiver<Roster>) {
    let mut silent_since = HashMap::new();
    let connects = || bus.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
    let mut earlier_connects = connects();
    loop {
        tokio::time::sleep(PING_INTERVAL).await;
        let ids: Vec<_> = roster.borrow().present().cloned().collect();
        let pings =
            ids.iter().map(|id| bus.client.request(tunnel::ping_subject(id), Default::default()));
        let replies = join_all(pings).await;
        let mut earlier = std::mem::take(&mut silent_since);
        if !bus.is_connected() {
            continue;
        }
        // Silence means nothing if this member's own connection has been away meanwhile.
        if std::mem::replace(&mut earlier_connects, connects()) != connects() {
            continue;
        }
        for (id, reply) in ids.into_iter().zip(replies) {
            let Err(why) = reply else { continue };
            let since = earlier.remove(&id).unwrap_or_else(Instant::now);
            let is_absent = why.kind() == RequestErrorKind::NoResponders;
            if since.elapsed() < if is_absent { DISCONNECT_TIMEOUT } else { PING_TIMEOUT } {
                silent_since.insert(id, since);
            } else if bus.set_state(&id, State::Gone).await.is_ok() {
                let name = roster.borrow().name_of(&id);
                tracing::error!(worker = name, "a worker has stopped answering");
            }
        }
    }
}

/// Passes `adopt` each stored session of a worker that is gone, and marks its others as lost.
pub async fn recover_orphaned_sessions<F: Future<Output = Result<()>>>(
    bus: Arc<Bus>,
    mut roster: watch::Receiver<Roster>,
    adopt: impl Fn(String, VersionedRecord) -> F,
) {
    loop {
        let has_gone =
            roster.borrow_and_update().0.values().any(|member| member.state == State::Gone);
        if has_gone && let Err(why) = sweep(&bus, &adopt).await {
            tracing::warn!(error = why.message, "cannot clear up after a worker");
        }
        if let Ok(Err(_)) = tokio::time::timeout(RECOVERY_INTERVAL, roster.changed()).await {
            return;
        }
    }
}

async fn sweep<F: Future<Output = Result<()>>>(
    bus: &Bus,
    adopt: &impl Fn(String, VersionedRecord) -> F,
) -> Result<()> {
    let roster = bus.document::<Roster>().await?;
    let is_gone = |id: &str| roster.0.get(id).is_some_and(|member| member.state == State::Gone);
    let mut orphans = bus.records.all().await?;
    orphans.retain(|(_, versioned)| is_gone(&versioned.record.owner));
    // Adoption is slow, and a lost session should say so at once.
    orphans.sort_by_key(|(_, versioned)| versioned.record.paused.is_some());
    for (id, versioned) in orphans {
        match versioned.record.paused {
            None => bus.mark_lost(&id, &versioned).await?,
            Some(_) => {
                if let Err(why) = adopt(id.clone(), versioned).await {
                    tracing::warn!(
                        session = %id,
                        error = why.message,
                        "a paused session waits for another worker"
                    );
                }
            }
        }
    }

    // In this order, an object's writer is listed if it may yet write a record that names it.
    let objects = bus.paused.names().await?;
    let now = bus.document::<Roster>().await?;
    let records = bus.records.all().await?;
    let stored = records.iter().filter_map(|(_, versioned)| versioned.record.paused.as_ref());
    let needed: HashSet<_> =
        stored.flat_map(|copy| copy.parts.iter().chain([&copy.object])).collect();
    for name in objects.iter().filter(|name| !needed.contains(name)) {
        if name.split_once('/').is_some_and(|(writer, _)| !now.has(writer)) {
            bus.paused.remove(name).await;
        }
    }

    let is_done =
        |id: &String| is_gone(id) && records.iter().all(|(_, other)| other.record.owner != *id);
    if now.0.keys().any(is_done) {
        bus.edit(|roster: &mut Roster| {
            roster.0.retain(|id, _| !is_done(id));
            Ok(())
        })
        .await?;
    }
    Ok(())
}
