//! The audit log: one line of JSON for each job, cell and apply.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use rung_api::RunUsage;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ActivityRecord, JobContext};
use crate::outcome::file_change;
use crate::{Change, CommandHint, Error, Id, Outcome, Result, Status, block_in_place};

const VERSION: u32 = 1;
const MAX_FILES: usize = 1000;

/// An open audit log. Any number of jobs and processes can share one file.
#[derive(Debug, Clone)]
pub struct Audit(Arc<(File, PathBuf)>);

impl Audit {
    /// Opens the log for appending. A new file can be read only by its owner.
    pub fn open(path: &Path) -> Result<Self> {
        match File::options().append(true).create(true).mode(0o600).open(path) {
            Ok(file) => Ok(Self(Arc::new((file, path.into())))),
            Err(error) => {
                Err(Error::denied(format!("cannot open the audit log {}: {error}", path.display()))
                    .hint(CommandHint::NameAuditFile))
            }
        }
    }

    fn write(&self, line: &Value) -> Result<()> {
        let (file, path) = &*self.0;
        // One write, so that lines do not mix.
        block_in_place(|| (&*file).write_all(ascii_line(line).as_bytes())).map_err(|error| {
            Error::failed(format!("cannot write the audit log {}: {error}", path.display()))
        })
    }
}

/// Returns `value` as a line of ASCII. Plain JSON would leave in some characters that a terminal
/// obeys, and some that end a line.
fn ascii_line(value: &Value) -> String {
    let mut line = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => line.push(byte.into()),
            _ => drop(write!(line, "\\u{unit:04x}")),
        }
    }
    line + "\n"
}

/// One job's or session's lines in an audit log.
pub(super) struct AuditTrail {
    audit: Audit,
    id: Id,
    has_lost_a_line: AtomicBool,
}

impl AuditTrail {
    pub fn new(audit: Audit, id: Id) -> Self {
        Self { audit, id, has_lost_a_line: AtomicBool::new(false) }
    }

    /// Whether a line could not be written.
    pub fn has_lost_a_line(&self) -> bool {
        self.has_lost_a_line.load(Relaxed)
    }

    fn write(&self, event: &str, parts: &[Value]) -> Result<()> {
        let mut line = json!({"version": VERSION, "event": event, "id": self.id, "time": now()});
        for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
            line[key] = value.clone();
        }
        self.audit.write(&line).inspect_err(|error| {
            tracing::error!(event, error = error.message, "lost a line of the audit log");
            self.has_lost_a_line.store(true, Relaxed);
        })
    }
}

/// The audit line of a job or cell that is under way. If it is dropped, the line says `cancelled`.
/// The work's replay of tool calls ends with it.
pub struct AuditEntry {
    job_context: JobContext,
    /// The fields that are known from the start. `None` if there is no log, or once it is written.
    head: Option<Value>,
}

impl JobContext {
    /// Begins the audit line for a job, or for a session's cell of this number.
    pub fn begin(&self, language: &str, code: &[u8], cell: Option<usize>) -> AuditEntry {
        let head = self.parts.audit.as_ref().map(|_| {
            let sha256 = format!("{:x}", Sha256::digest(code));
            json!({"time": now(), "cell": cell, "language": language, "code_sha256": sha256})
        });
        self.begin_with(head)
    }

    /// Begins an entry that writes no line, for one of rung's own cells.
    pub fn begin_unlogged(&self) -> AuditEntry {
        self.begin_with(None)
    }

    fn begin_with(&self, head: Option<Value>) -> AuditEntry {
        if let Some(context) = &self.context {
            self.parts.record.open(context);
        }
        AuditEntry { job_context: self.clone(), head }
    }

    /// Writes an audit line for what a session has done outside its cells, if anything.
    pub fn log_the_rest(&self) -> Result<()> {
        let record = std::mem::take(&mut *self.record());
        if record == ActivityRecord::default() { Ok(()) } else { self.log("end", &[json!(record)]) }
    }

    /// Writes an audit line that has the fields of all `parts`, if there is a log.
    pub(super) fn log(&self, event: &str, parts: &[Value]) -> Result<()> {
        self.parts.audit.as_ref().map_or(Ok(()), |trail| trail.write(event, parts))
    }
}

impl AuditEntry {
    /// Returns the context of the job whose line this is.
    pub fn job_context(&self) -> &JobContext {
        &self.job_context
    }

    /// Writes the line. A job whose line cannot be written has failed.
    pub fn finish(mut self, outcome: &mut Outcome, record: &ActivityRecord) {
        if let Err(error) = self.write(outcome, json!(outcome.status), record) {
            outcome.fail(error);
        }
    }

    fn write(&mut self, outcome: &Outcome, status: Value, record: &ActivityRecord) -> Result<()> {
        let Some(head) = self.head.take() else { return Ok(()) };
        // An error with a traceback is the job's own text.
        let error = outcome.error.as_ref().filter(|error| error.traceback.is_none());
        let hidden: Vec<_> = outcome.hidden.iter().map(|path| path.to_string_lossy()).collect();
        let end = json!({
            "status": status,
            "exit_code": outcome.exit_code,
            "error": error.map(|error| &error.message),
            "tier": outcome.tier(),
            "backend": outcome.backend,
            "escalation": outcome.escalation,
            "usage": RunUsage::from(outcome.usage),
            "hidden": hidden,
        });
        self.job_context.log("job", &[head, end, files(&outcome.files), json!(record)])
    }
}

impl Drop for AuditEntry {
    fn drop(&mut self) {
        if self.head.is_some() {
            let record = std::mem::take(&mut *self.job_context.record());
            // A failure is logged, and there is no caller left to tell.
            let _ = self.write(&Outcome::new(Status::Failed), json!("cancelled"), &record);
        }
        self.job_context.end_replay();
        if let Some(context) = &self.job_context.context {
            self.job_context.parts.record.close(context);
        }
    }
}

pub(super) fn files(changes: &[Change]) -> Value {
    let listed: Vec<_> = changes.iter().take(MAX_FILES).map(file_change).collect();
    json!({"files": listed, "files_changed": changes.len()})
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_text_cannot_end_a_line_or_reach_a_terminal() {
        let value = json!(["a\n\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}é😀"]);
        let line = ascii_line(&value);
        assert!(line.trim_end().bytes().all(|byte| byte.is_ascii_graphic()), "{line}");
        assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
    }
}
