//! How a job ended, and the JSON that programs read.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::{Backend, Change, ChangeKind, Continuation, Error, Layer, TierName};

/// The kind of ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The job exited with 0.
    Ok,
    /// The job failed by itself.
    Error,
    /// Its time ran out.
    Timeout,
    /// It was killed at the memory limit, or did not catch a `MemoryError`.
    OutOfMemory,
    /// It failed after hitting another limit, or its piped output was cut.
    Quota,
    /// The request itself was refused.
    Denied,
    /// It needs a tier that is not allowed.
    Unsupported,
    /// rung's fault, or its host's.
    Failed,
    /// It goes on on another host. Only a scheduler that has been told of one gives this.
    HandedOver,
}

impl Status {
    /// The name in results.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::OutOfMemory => "out_of_memory",
            Self::Quota => "quota",
            Self::Denied => "denied",
            Self::Unsupported => "unsupported",
            Self::Failed => "failed",
            Self::HandedOver => "handed_over",
        }
    }
}

/// Why a job left the wasm tier, or never entered it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Escalation {
    /// When that was found out.
    pub when: When,
    /// What it needed.
    pub reason: String,
}

/// When an [`Escalation`] was decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// From the request alone.
    Before,
    /// While the job ran.
    During,
}

/// How a session's state reached the VM.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Moved {
    /// The way that it went.
    pub by: Means,
    /// Whether all of it arrived.
    pub whole: bool,
    /// The variables that did not, and the library settings that did not, by dotted name.
    pub lost: Vec<String>,
}

/// A way for a session's state to reach the VM.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Means {
    /// Its values were copied from one guest to the other.
    Transfer,
    /// The earlier cells were run again, unseen.
    Replay,
}

/// The job's uncaught exception, or what rung has to say about its ending.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct JobError {
    /// The exception's class, or one of rung's own names.
    pub name: String,
    /// Its text.
    pub message: String,
    /// As Python prints it. `None` where the error is rung's.
    pub traceback: Option<String>,
}

/// What a job used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Usage {
    /// From start to end, with any boot and install, and without first-time set-up.
    pub wall: Duration,
    /// The processor time of the job's own code, in every tier that it ran in.
    pub cpu: Duration,
    /// The most memory that it held, in bytes.
    pub peak_memory: u64,
}

/// How a job ended. It serialises as the object that `rung run --json` prints.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The kind of ending.
    pub status: Status,
    /// The job's exit status, or 128 plus the signal that killed it. `None` if rung ended it.
    pub exit_code: Option<u8>,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Whether either of them, `outputs` or `value` was cut at its limit.
    pub truncated: bool,
    /// The bytes of standard input that it read, with the cells before it. The JSON leaves it out.
    pub input_read: u64,
    /// The `repr` of its last expression.
    pub value: Option<String>,
    /// What went wrong.
    pub error: Option<JobError>,
    /// What the user can do about that.
    pub hint: Option<String>,
    /// What it displayed, each by media type.
    pub outputs: Vec<Map<String, Value>>,
    /// What it changed in its working directory.
    pub files: Vec<Change>,
    /// Its changes as a unified diff, if that was asked for.
    pub diff: Option<Vec<u8>>,
    /// The host files that were hidden from it, in the folders that it looked into.
    pub hidden: Vec<PathBuf>,
    /// Each `HOST:PORT` that it was refused.
    pub denied_hosts: Vec<String>,
    /// What the operator should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// What undoes its changes to `rw` mounts, or else to `--out`, once they have been made.
    pub undo: Option<String>,
    /// Where it ended. `None` if it never started.
    pub backend: Option<Backend>,
    /// The layers of the jail that this host lacks.
    pub weakened: Vec<Layer>,
    /// Why it climbed.
    pub escalation: Option<Escalation>,
    /// For a cell that climbed, what became of the cells before it.
    pub moved: Option<Moved>,
    /// For a cell, whether it ended the interpreter, so that the next starts without variables.
    pub restarted: bool,
    /// What it used.
    pub usage: Usage,
    /// With [`Status::HandedOver`], any attempt that it made. The JSON leaves it out.
    pub abandoned: Option<Box<Continuation>>,
}

impl Outcome {
    /// An outcome with nothing in it yet.
    pub fn new(status: Status) -> Self {
        let (stdout, stderr, files, weakened, usage) = Default::default();
        let (exit_code, value, error, hint, backend, escalation) = Default::default();
        let (truncated, outputs, moved, restarted) = Default::default();
        let (diff, hidden, denied_hosts, warnings, undo) = Default::default();
        Self {
            status,
            exit_code,
            stdout,
            stderr,
            truncated,
            input_read: 0,
            value,
            error,
            hint,
            outputs,
            files,
            diff,
            hidden,
            denied_hosts,
            warnings,
            undo,
            backend,
            weakened,
            escalation,
            moved,
            restarted,
            usage,
            abandoned: None,
        }
    }

    /// Records an ending that rung, and not the job, has to explain.
    pub fn explain(&mut self, status: Status, message: impl Into<String>, hint: Option<String>) {
        let name = match status {
            Status::Ok | Status::Error => "Error",
            Status::Timeout => "Timeout",
            Status::OutOfMemory => "OutOfMemory",
            Status::Quota => "Quota",
            Status::Denied => "Denied",
            Status::Unsupported | Status::HandedOver => "Unsupported",
            Status::Failed => "Failed",
        };
        self.error = Some(JobError { name: name.into(), message: message.into(), traceback: None });
        (self.status, self.hint) = (status, hint);
    }

    /// Records a refusal or a fault.
    pub fn fail(&mut self, error: Error) {
        self.explain(error.status, error.message, error.hint);
    }

    /// Its error, for work that was rung's own.
    pub fn into_result(self) -> Result<(), Error> {
        let Self { status, error, hint, .. } = self;
        error.map_or(Ok(()), |error| Err(Error { status, message: error.message, hint }))
    }

    /// The tier where it ended.
    pub fn tier(&self) -> Option<TierName> {
        self.backend.map(Backend::tier)
    }

    /// The status that the `rung` command exits with.
    pub fn process_status(&self) -> u8 {
        match self.status {
            Status::Ok => 0,
            Status::Error => self.exit_code.unwrap_or(1),
            Status::Timeout => 124,
            Status::OutOfMemory => 137,
            Status::Quota
            | Status::Denied
            | Status::Unsupported
            | Status::Failed
            | Status::HandedOver => 125,
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let mut outcome = Self::new(error.status);
        outcome.fail(error);
        outcome
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("status", &self.status)?;
        map.serialize_entry("exit_code", &self.exit_code)?;
        for (name, bytes) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            map.serialize_entry(name, &String::from_utf8_lossy(bytes))?;
            if str::from_utf8(bytes).is_err() {
                map.serialize_entry(&format!("{name}_base64"), &STANDARD.encode(bytes))?;
            }
        }
        map.serialize_entry("truncated", &self.truncated)?;
        map.serialize_entry("value", &self.value)?;
        map.serialize_entry("error", &self.error)?;
        map.serialize_entry("hint", &self.hint)?;
        map.serialize_entry("outputs", &self.outputs)?;
        map.serialize_entry("files", &self.files.iter().map(file).collect::<Vec<_>>())?;
        map.serialize_entry("diff", &self.diff.as_deref().map(String::from_utf8_lossy))?;
        let hidden: Vec<_> = self.hidden.iter().map(|path| path.to_string_lossy()).collect();
        map.serialize_entry("hidden", &hidden)?;
        map.serialize_entry("undo", &self.undo)?;
        map.serialize_entry("denied_hosts", &self.denied_hosts)?;
        map.serialize_entry("warnings", &self.warnings)?;
        map.serialize_entry("tier", &self.tier().map(TierName::as_str))?;
        map.serialize_entry("backend", &self.backend.map(Backend::as_str))?;
        map.serialize_entry(
            "weakened",
            &self.weakened.iter().map(Layer::name).collect::<Vec<_>>(),
        )?;
        map.serialize_entry("escalation", &self.escalation)?;
        map.serialize_entry("moved", &self.moved)?;
        map.serialize_entry("restarted", &self.restarted)?;
        map.serialize_entry("usage", &self.usage.to_json())?;
        map.end()
    }
}

impl Usage {
    pub(crate) fn to_json(self) -> Value {
        json!({
            "wall_ms": milliseconds(self.wall),
            "cpu_ms": milliseconds(self.cpu),
            "peak_memory_bytes": self.peak_memory,
        })
    }
}

pub(crate) fn file(change: &Change) -> Value {
    let kind = match change.kind {
        ChangeKind::Created => "created",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    };
    json!({ "path": change.path.to_string_lossy(), "change": kind, "size": change.size })
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
