//! Finding the workers that have died, and dealing with what they had. Every member does this.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::RequestErrorKind;
use futures_util::future::join_all;
use rung_server::warn;
use tokio::sync::watch;

use crate::records::Filed;
use crate::roster::{Roster, State};
use crate::{Bus, Result, tunnel};

const ROUND: Duration = Duration::from_secs(1);
/// How long a worker may have no connection, while this member has one.
const ABSENCE: Duration = Duration::from_secs(6);
/// How long one that NATS takes to be connected may not answer.
const SILENCE: Duration = Duration::from_secs(30);
/// How often the sessions of workers that are gone are looked at again.
const AGAIN: Duration = Duration::from_secs(30);

/// Marks each worker that stays silent as gone. It never ends.
pub async fn find_the_dead(bus: Arc<Bus>, roster: watch::Receiver<Roster>) {
    let mut silent_since = HashMap::new();
    let connects = || bus.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
    let mut earlier_connects = connects();
    loop {
        tokio::time::sleep(ROUND).await;
        let ids: Vec<_> = roster.borrow().present().cloned().collect();
        let rings = ids.iter().map(|id| bus.client.request(tunnel::bell(id), Default::default()));
        let (replies, mut earlier) = (join_all(rings).await, std::mem::take(&mut silent_since));
        if !bus.is_connected() || std::mem::replace(&mut earlier_connects, connects()) != connects()
        {
            continue;
        }
        for (id, reply) in ids.into_iter().zip(replies) {
            let Err(why) = reply else { continue };
            let since = earlier.remove(&id).unwrap_or_else(Instant::now);
            let is_absent = why.kind() == RequestErrorKind::NoResponders;
            if since.elapsed() < if is_absent { ABSENCE } else { SILENCE } {
                silent_since.insert(id, since);
            } else if bus.set_state(&id, State::Gone).await.is_ok() {
                let name = roster.borrow().0.get(&id).map(|it| it.name.clone());
                warn(format_args!("the worker {} has stopped answering", name.unwrap_or(id)));
            }
        }
    }
}

/// Shows `adopt` each stored session of a worker that is gone, and marks its others as lost.
pub async fn settle_estates<F: Future<Output = Result<()>>>(
    bus: Arc<Bus>,
    mut roster: watch::Receiver<Roster>,
    adopt: impl Fn(String, Filed) -> F,
) {
    loop {
        let has_gone = roster.borrow_and_update().0.values().any(|it| it.state == State::Gone);
        if has_gone && let Err(why) = sweep(&bus, &adopt).await {
            warn(format_args!("cannot clear up after a worker: {why}"));
        }
        if let Ok(Err(_)) = tokio::time::timeout(AGAIN, roster.changed()).await {
            return;
        }
    }
}

async fn sweep<F: Future<Output = Result<()>>>(
    bus: &Bus,
    adopt: &impl Fn(String, Filed) -> F,
) -> Result<()> {
    let roster = bus.document::<Roster>().await?;
    let is_gone = |id: &str| roster.0.get(id).is_some_and(|it| it.state == State::Gone);
    let mut orphans = bus.records.all().await?;
    orphans.retain(|(_, filed)| is_gone(&filed.record.owner));
    // Adoption is slow, and a lost session should say so at once.
    orphans.sort_by_key(|(_, filed)| filed.record.paused.is_some());
    for (id, filed) in orphans {
        match filed.record.paused {
            None => bus.lose(&id, &filed).await?,
            Some(_) => {
                if let Err(why) = adopt(id.clone(), filed).await {
                    warn(format_args!("the paused session {id} waits for another worker: {why}"));
                }
            }
        }
    }

    // In this order, an object's writer is listed if it may yet write a record that names it.
    let objects = bus.paused.names().await?;
    let (now, records) = (bus.document::<Roster>().await?, bus.records.all().await?);
    let stored = records.iter().filter_map(|(_, filed)| filed.record.paused.as_ref());
    let needed: HashSet<_> = stored.flat_map(|it| it.parts.iter().chain([&it.object])).collect();
    for name in objects.iter().filter(|name| !needed.contains(name)) {
        if name.split_once('/').is_some_and(|(writer, _)| !now.has(writer)) {
            bus.paused.remove(name).await;
        }
    }

    let is_done = |id: &String| is_gone(id) && records.iter().all(|it| it.1.record.owner != *id);
    if now.0.keys().any(is_done) {
        bus.edit(|roster: &mut Roster| {
            roster.0.retain(|id, _| !is_done(id));
            Ok(())
        })
        .await?;
    }
    Ok(())
}
