//! Making a sandbox from rung's image, a template or a snapshot.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use rung_scheduler::{ByteSize, RestoreScope};
use rung_server::{Entry, NewSession, OnTimeout, Settings, Size, Time, to_the_end};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::network::Network;
use super::{Caller, DEFAULT_LIFE, snapshots, view};
use crate::failure::{Failure, Result};
use crate::input::{header, json};
use crate::record::{Names, Note, Record};
use crate::sandbox::Sandbox;

pub const RETENTION: &str = "a retention time: a paused sandbox stays until it is killed";
pub const OWN_TEMPLATES: [&str; 2] = ["base", "code-interpreter-v1"];
const MAX_METADATA: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Order {
    #[serde(rename = "templateID")]
    template: Option<String>,
    timeout: Option<u64>,
    metadata: Option<Names>,
    env_vars: Option<Names>,
    cpu_count: Option<u8>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    auto_pause: Option<bool>,
    auto_pause_memory: Option<bool>,
    auto_resume: Option<Switch>,
    #[serde(rename = "allow_internet_access")]
    allow_internet_access: Option<bool>,
    network: Option<Network>,
    paused_retention_seconds: Option<u64>,
    iam: Option<Value>,
    volume_mounts: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Switch {
    enabled: bool,
}

pub async fn create(
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let order = json::<Order>(body).await?;
    let request = header(&headers, "idempotency-key").map(String::from);
    // A client that hangs up must leave no sandbox without its deadline.
    to_the_end(async move {
        let known = &caller.api.known;
        let earlier = request.as_ref().and_then(|it| known.made_by(&caller.key.id, it));
        let sandbox = match earlier.and_then(|id| caller.find(&id).ok()) {
            Some(sandbox) => sandbox,
            None => make(&caller, order).await?,
        };
        known.add(&sandbox, request.as_deref());
        Ok((StatusCode::CREATED, Json(view::detail(&caller, &sandbox))))
    })
    .await
}

async fn make(caller: &Caller, mut order: Order) -> Result<Sandbox> {
    let (life, record) = (caller.life(order.timeout), order.take_record(caller)?);
    let is_own = OWN_TEMPLATES.contains(&record.template.as_str());
    let entry = match (!is_own).then(|| snapshots::find(caller, &record.template)).flatten() {
        Some((snapshot, its)) => copy(&snapshot, its, order, record).await?,
        None => {
            let settings = Settings {
                template: (!is_own).then(|| record.template.clone()),
                // The SDKs send no limit for a cell. They hang up at their own.
                timeout: caller.key.ceiling().timeout.map(Time),
                memory: order.memory().map(Size),
                cpus: order.cpu_count,
                env: order.env_vars.unwrap_or_default(),
                allow_net: record.allow_out.clone(),
                ..Settings::default()
            };
            let mut notes = Map::new();
            let on_timeout = on_timeout(&record);
            record.put(&mut notes);
            let new =
                NewSession { settings, at_home: true, on_timeout, notes, ..NewSession::default() };
            caller.api.app.open(&caller.key, new).await?
        }
    };
    entry.set_deadline(life)?;
    Sandbox::of(entry).ok_or_else(Failure::gone)
}

async fn copy(snapshot: &Arc<Entry>, its: Record, order: Order, new: Record) -> Result<Arc<Entry>> {
    let policy = snapshot.policy();
    if order.memory().is_some_and(|memory| memory != policy.memory)
        || order.cpu_count.is_some_and(|count| count != policy.cpus)
        || new.allow_out.as_ref().is_some_and(|hosts| Some(hosts) != its.allow_out.as_ref())
    {
        return Err(Failure::unsupported("other memory, processors or hosts than a snapshot has"));
    }
    let drops_memory = its.drops_memory();
    let on_timeout = on_timeout(&new);
    let env = its.env.into_iter().chain(order.env_vars.unwrap_or_default()).collect();
    let notes = Record { env, allow_out: its.allow_out, ..new }.for_copy_of(snapshot);
    let entry = snapshot.fork(1, notes).await?.pop().ok_or_else(Failure::gone)?;
    entry.set_on_timeout(on_timeout);
    if drops_memory {
        entry.pause().await?;
        entry.resume(RestoreScope::Files, Vec::new()).await?;
    }
    Ok(entry)
}

fn on_timeout(record: &Record) -> OnTimeout {
    if record.pauses { OnTimeout::Pause } else { OnTimeout::Remove }
}

impl Order {
    fn memory(&self) -> Option<ByteSize> {
        self.memory_mb.map(|count| ByteSize(u64::from(count) << 20))
    }

    fn take_record(&mut self, caller: &Caller) -> Result<Record> {
        let asked = [
            (self.volume_mounts.iter().flatten().next().is_some(), "volumes"),
            (self.iam.is_some(), "workload identity"),
            (self.paused_retention_seconds.is_some(), RETENTION),
        ];
        if let Some((_, what)) = asked.iter().find(|it| it.0) {
            return Err(Failure::unsupported(what));
        }
        let metadata = self.metadata.take().unwrap_or_default();
        if metadata.iter().map(|(name, it)| name.len() + it.len()).sum::<usize>() > MAX_METADATA {
            return Err(Failure::invalid("the metadata is larger than 64 KiB"));
        }
        let mut network = self.network.take().unwrap_or_default();
        network.allow_internet_access = self.allow_internet_access;
        let wakes = self.auto_resume.as_ref().is_some_and(|it| it.enabled);
        Ok(Record {
            template: self.template.take().unwrap_or_else(|| OWN_TEMPLATES[0].into()),
            metadata,
            allow_out: network.allowlist()?,
            is_private: network.allow_public_traffic == Some(false),
            pauses: self.auto_pause == Some(true),
            timeout_drops_memory: self.auto_pause_memory == Some(false),
            wakes_for: wakes.then(|| caller.life(self.timeout.max(Some(DEFAULT_LIFE)))),
            ..Record::default()
        })
    }
}
