//! How a job ended.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_api::{FileChange, FileChangeKind, RunResult, RunUsage};
use serde_json::{Map, Value};

use crate::{
    Backend, Change, ChangeKind, Error, Escalation, Hint, Id, JobError, Layer, Moved, Status,
    TierName,
};

/// What a job used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Usage {
    /// From start to end, with any boot and install, and without first-time set-up.
    pub wall: Duration,
    /// The processor time of the job's own code, in every tier that it ran in.
    pub cpu: Duration,
    /// The most memory that the job held, in bytes.
    pub peak_memory: u64,
}

/// How a job ended. [`to_result`](Self::to_result) makes the object that `rung run --json` prints.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Names the job or cell in the log.
    pub id: Id,
    /// The kind of ending.
    pub status: Status,
    /// The job's exit status, or 128 plus the signal that killed it. `None` if rung ended it.
    pub exit_code: Option<u8>,
    /// The job's standard output.
    pub stdout: Vec<u8>,
    /// The job's standard error.
    pub stderr: Vec<u8>,
    /// Whether `stdout`, `stderr`, `outputs` or `value` was cut at its limit.
    pub truncated: bool,
    /// The bytes of standard input that the job read, with the cells before it. The JSON leaves it out.
    pub input_read: u64,
    /// The `repr` of the job's last expression.
    pub value: Option<String>,
    /// What went wrong.
    pub error: Option<JobError>,
    /// What the user can do about the error.
    pub hint: Option<Hint>,
    /// What the job displayed, each by media type.
    pub outputs: Vec<Map<String, Value>>,
    /// What the job changed in its working directory.
    pub files: Vec<Change>,
    /// The job's changes as a unified diff, if that was asked for.
    pub diff: Option<Vec<u8>>,
    /// The host files that were hidden from the job, in the folders that it looked into.
    pub hidden: Vec<PathBuf>,
    /// Each `HOST:PORT` that the job was refused.
    pub denied_hosts: Vec<String>,
    /// What the operator should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// What undoes the job's changes to `rw` mounts, or else to `--out`, once they have been made.
    pub undo: Option<String>,
    /// What the job ended on. `None` if it never started.
    pub backend: Option<Backend>,
    /// The layers of the jail that this host lacks.
    pub weakened: Vec<Layer>,
    /// Why the job climbed.
    pub escalation: Option<Escalation>,
    /// For a cell that climbed, what became of the cells before it.
    pub moved: Option<Moved>,
    /// For a cell, whether it ended the interpreter, so that the next starts without variables.
    pub restarted: bool,
    /// What the job used.
    pub usage: Usage,
}

impl Outcome {
    /// Makes an outcome that has only a status and a new id.
    pub fn new(status: Status) -> Self {
        Self {
            id: Id::random(),
            status,
            exit_code: None,
            stdout: Vec::new(),
            stderr: Vec::new(),
            truncated: false,
            input_read: 0,
            value: None,
            error: None,
            hint: None,
            outputs: Vec::new(),
            files: Vec::new(),
            diff: None,
            hidden: Vec::new(),
            denied_hosts: Vec::new(),
            warnings: Vec::new(),
            undo: None,
            backend: None,
            weakened: Vec::new(),
            escalation: None,
            moved: None,
            restarted: false,
            usage: Usage::default(),
        }
    }

    /// Records an ending that rung, and not the job, has to explain.
    pub fn explain(&mut self, status: Status, message: impl Into<String>, hint: Option<Hint>) {
        self.fail(Error { hint, ..Error::new(status, message.into()) });
    }

    /// Records a refusal or a fault.
    pub fn fail(&mut self, error: Error) {
        let Error { status, code, message, hint, .. } = error;
        let name = match status {
            Status::Ok | Status::Error => "Error",
            Status::Timeout => "Timeout",
            Status::OutOfMemory => "OutOfMemory",
            Status::Quota => "Quota",
            Status::Denied => "Denied",
            Status::Unsupported | Status::HandedOver => "Unsupported",
            Status::Failed => "Failed",
        };
        self.error = Some(JobError { name: name.into(), message, traceback: None, code });
        self.status = status;
        self.hint = hint;
    }

    /// Returns the outcome's error, if it has one, for work that was rung's own.
    pub fn into_result(self) -> Result<(), Error> {
        let Some(JobError { code, message, .. }) = self.error else { return Ok(()) };
        let code = if code.status() == self.status { code } else { self.status.into() };
        Err(Error { hint: self.hint, ..Error::new(code, message) })
    }

    /// Returns the result that programs read, with the hint in the words of `render`.
    pub fn to_result(&self, render: impl Fn(&Hint) -> String) -> RunResult {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let base64 = |bytes: &[u8]| str::from_utf8(bytes).is_err().then(|| STANDARD.encode(bytes));
        RunResult {
            id: self.id,
            status: self.status,
            exit_code: self.exit_code,
            stdout: text(&self.stdout),
            stdout_base64: base64(&self.stdout),
            stderr: text(&self.stderr),
            stderr_base64: base64(&self.stderr),
            truncated: self.truncated,
            value: self.value.clone(),
            error: self.error.clone(),
            hint: self.hint.as_ref().map(render),
            outputs: self.outputs.clone(),
            files: self.files.iter().map(file_change).collect(),
            diff: self.diff.as_deref().map(text),
            hidden: self.hidden.iter().map(|path| path.to_string_lossy().into()).collect(),
            undo: self.undo.clone(),
            denied_hosts: self.denied_hosts.clone(),
            warnings: self.warnings.clone(),
            tier: self.tier(),
            backend: self.backend,
            weakened: self.weakened.iter().map(|layer| layer.name().into()).collect(),
            escalation: self.escalation.clone(),
            moved: self.moved.clone(),
            restarted: self.restarted,
            usage: self.usage.into(),
        }
    }

    /// Returns the tier where the job ended.
    pub fn tier(&self) -> Option<TierName> {
        self.backend.map(Backend::tier)
    }

    /// Returns the status that the `rung` command exits with.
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

impl From<Usage> for RunUsage {
    fn from(usage: Usage) -> Self {
        Self {
            wall_ms: milliseconds(usage.wall),
            cpu_ms: milliseconds(usage.cpu),
            peak_memory_bytes: usage.peak_memory,
        }
    }
}

pub(crate) fn file_change(change: &Change) -> FileChange {
    let kind = match change.kind {
        ChangeKind::Created => FileChangeKind::Created,
        ChangeKind::Modified => FileChangeKind::Modified,
        ChangeKind::Deleted => FileChangeKind::Deleted,
    };
    FileChange::new(change.path.to_string_lossy(), kind, change.size)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
