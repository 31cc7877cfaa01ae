//! Making a sandbox from rung's image, a template or a snapshot.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use rung_api::{ByteSize, PolicyPatch};
use rung_scheduler::RestoreScope;
use rung_server::{NewSession, OnTimeout, ServerSession, to_the_end};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::network::Network;
use super::snapshots::StoredSnapshot;
use super::{Caller, DEFAULT_LIFETIME_SECONDS, snapshots, view};
use crate::failure::{Failure, Result};
use crate::input::{header, json};
use crate::record::{Note, SandboxRecord, StringMap};
use crate::sandbox::Sandbox;

pub const RETENTION: &str = "a retention time: a paused sandbox stays until it is killed";
pub const OWN_TEMPLATES: [&str; 2] = ["base", CODE_INTERPRETER];
const CODE_INTERPRETER: &str = "code-interpreter-v1";
/// The memory and the processors that E2B gives that template.
const CODE_INTERPRETER_MEMORY: ByteSize = ByteSize::mib(2048);
const CODE_INTERPRETER_CPUS: u8 = 2;
const MAX_METADATA: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CreateRequest {
    #[serde(rename = "templateID")]
    template: Option<String>,
    timeout: Option<u64>,
    metadata: Option<StringMap>,
    env_vars: Option<StringMap>,
    cpu_count: Option<u8>,
    #[serde(rename = "memoryMB")]
    memory_mb: Option<u32>,
    auto_pause: Option<bool>,
    auto_pause_memory: Option<bool>,
    auto_resume: Option<AutoResume>,
    #[serde(rename = "allow_internet_access")]
    allow_internet_access: Option<bool>,
    network: Option<Network>,
    paused_retention_seconds: Option<u64>,
    iam: Option<Value>,
    volume_mounts: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct AutoResume {
    enabled: bool,
}

pub async fn create(
    caller: Caller,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<Value>)> {
    let request = json::<CreateRequest>(body).await?;
    let idempotency_key = header(&headers, "idempotency-key").map(String::from);
    // A client that hangs up must leave no sandbox without its deadline.
    to_the_end(async move {
        let known = &caller.api.known;
        let earlier =
            idempotency_key.as_ref().and_then(|given| known.made_by(&caller.key.id, given));
        let existing = match earlier {
            Some(id) => caller.find(&id).await.ok(),
            None => None,
        };
        let sandbox = match existing {
            Some(sandbox) => sandbox,
            None => make(&caller, request).await?,
        };
        known.add(&sandbox, idempotency_key.as_deref());
        Ok((StatusCode::CREATED, Json(view::detail(&caller, &sandbox))))
    })
    .await
}

async fn make(caller: &Caller, mut request: CreateRequest) -> Result<Sandbox> {
    let lifetime = caller.lifetime(request.timeout);
    let record = request.take_record(caller)?;
    let is_own = OWN_TEMPLATES.contains(&record.template.as_str());
    let session = match (!is_own).then(|| snapshots::find(caller, &record.template)).flatten() {
        Some(snapshot) => fork_snapshot(snapshot, request, record).await?,
        None => {
            let size = (record.template == CODE_INTERPRETER).then(|| code_interpreter_size(caller));
            let (memory, cpus) = size.unzip();
            let settings = PolicyPatch {
                template: (!is_own).then(|| record.template.clone()),
                // The SDKs send no limit for a cell. They hang up at their own.
                timeout: caller.key.ceiling().timeout,
                memory: request.memory().or(memory),
                cpus: request.cpu_count.or(cpus),
                env: request.env_vars.unwrap_or_default(),
                allow_net: record.allow_out.clone(),
                ..PolicyPatch::default()
            };
            let mut notes = Map::new();
            let on_timeout = on_timeout(&record);
            record.put(&mut notes);
            let new =
                NewSession { settings, at_home: true, on_timeout, notes, ..NewSession::default() };
            caller.api.app.open(&caller.key, new).await?
        }
    };
    session.set_deadline(lifetime)?;
    Sandbox::of(session).ok_or_else(Failure::gone)
}

/// Returns as much of the code interpreter's memory and processors as the key may have, and no less
/// than its default.
fn code_interpreter_size(caller: &Caller) -> (ByteSize, u8) {
    let usual = caller.key.default_policy();
    let memory = caller.api.app.affordable_memory(&caller.key, CODE_INTERPRETER_MEMORY);
    let cpus = CODE_INTERPRETER_CPUS.min(caller.key.ceiling().cpus);
    (memory.max(usual.memory), cpus.max(usual.cpus))
}

async fn fork_snapshot(
    snapshot: StoredSnapshot,
    request: CreateRequest,
    new: SandboxRecord,
) -> Result<Arc<ServerSession>> {
    let StoredSnapshot { session: snapshot, record: saved } = snapshot;
    let policy = snapshot.policy();
    if request.memory().is_some_and(|memory| memory != policy.memory)
        || request.cpu_count.is_some_and(|count| count != policy.cpus)
        || new.allow_out.as_ref().is_some_and(|hosts| Some(hosts) != saved.allow_out.as_ref())
    {
        return Err(Failure::unsupported("other memory, processors or hosts than a snapshot has"));
    }
    let drops_memory = saved.drops_memory();
    let on_timeout = on_timeout(&new);
    let env = saved.env.into_iter().chain(request.env_vars.unwrap_or_default()).collect();
    let notes =
        SandboxRecord { env, allow_out: saved.allow_out, ..new }.notes_for_fork_of(&snapshot);
    let session = snapshot.fork(1, notes).await?.pop().ok_or_else(Failure::gone)?;
    session.set_on_timeout(on_timeout);
    if drops_memory {
        session.pause().await?;
        session.resume(RestoreScope::Files, Vec::new()).await?;
    }
    Ok(session)
}

fn on_timeout(record: &SandboxRecord) -> OnTimeout {
    if record.pauses { OnTimeout::Pause } else { OnTimeout::Remove }
}

impl CreateRequest {
    fn memory(&self) -> Option<ByteSize> {
        self.memory_mb.map(|count| ByteSize(u64::from(count) << 20))
    }

    fn take_record(&mut self, caller: &Caller) -> Result<SandboxRecord> {
        let asked = [
            (self.volume_mounts.iter().flatten().next().is_some(), "volumes"),
            (self.iam.is_some(), "workload identity"),
            (self.paused_retention_seconds.is_some(), RETENTION),
        ];
        if let Some((_, what)) = asked.iter().find(|(is_asked, _)| *is_asked) {
            return Err(Failure::unsupported(what));
        }
        let metadata = self.metadata.take().unwrap_or_default();
        if metadata.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
            > MAX_METADATA
        {
            return Err(Failure::invalid("the metadata is larger than 64 KiB"));
        }
        let mut network = self.network.take().unwrap_or_default();
        network.allow_internet_access = self.allow_internet_access;
        let auto_resumes = self.auto_resume.as_ref().is_some_and(|option| option.enabled);
        Ok(SandboxRecord {
            template: self.template.take().unwrap_or_else(|| OWN_TEMPLATES[0].into()),
            metadata,
            allow_out: network.allowlist()?,
            is_private: network.allow_public_traffic == Some(false),
            pauses: self.auto_pause == Some(true),
            timeout_drops_memory: self.auto_pause_memory == Some(false),
            wakes_for: auto_resumes
                .then(|| caller.lifetime(self.timeout.max(Some(DEFAULT_LIFETIME_SECONDS)))),
            ..SandboxRecord::default()
        })
    }
}
