//! The audit log: one line of JSON for each job, cell and apply.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{JobContext, Record};
use crate::outcome::file;
use crate::{Change, Error, Outcome, Result};

const VERSION: u32 = 1;
const MAX_FILES: usize = 1000;

/// An open log. Any number of jobs and processes can share one file.
#[derive(Debug, Clone)]
pub struct Audit(Arc<(File, PathBuf)>);

impl Audit {
    /// Opens it for appending. A new file can be read only by its owner.
    pub fn open(path: &Path) -> Result<Self> {
        match File::options().append(true).create(true).mode(0o600).open(path) {
            Ok(file) => Ok(Self(Arc::new((file, path.into())))),
            Err(error) => {
                Err(Error::denied(format!("cannot open the audit log {}: {error}", path.display()))
                    .hint("give --audit a file in a folder that you can write to"))
            }
        }
    }

    fn write(&self, line: &Value) -> Result<()> {
        let (file, path) = &*self.0;
        // One write, so that lines do not mix.
        (&*file).write_all(ascii_line(line).as_bytes()).map_err(|error| {
            Error::failed(format!("cannot write the audit log {}: {error}", path.display()))
        })
    }
}

/// JSON leaves as they are some characters that a terminal obeys, and some that end a line.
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

/// The line of a job or cell that is under way. If it is dropped, the line says `cancelled`.
pub struct Entry {
    job_context: JobContext,
    /// What is known from the start. `None` if there is no log, or once the line is written.
    head: Option<Value>,
}

impl JobContext {
    /// Begins the line for a job, or for a session's cell of this number.
    pub fn begin(&self, language: &str, code: &[u8], cell: Option<usize>) -> Entry {
        let head = self.0.audit.as_ref().map(|_| {
            let sha256 = format!("{:x}", Sha256::digest(code));
            json!({"time": now(), "cell": cell, "language": language, "code_sha256": sha256})
        });
        Entry { job_context: self.clone(), head }
    }

    /// Writes a line that has the fields of all `parts`.
    pub(super) fn log(&self, event: &str, parts: &[Value]) -> Result<()> {
        let Some(audit) = &self.0.audit else { return Ok(()) };
        let mut line = json!({"version": VERSION, "event": event, "id": self.0.id, "time": now()});
        for (key, value) in parts.iter().filter_map(Value::as_object).flatten() {
            line[key] = value.clone();
        }
        audit.write(&line).inspect_err(|_| self.0.has_lost_a_line.store(true, Relaxed))
    }

    /// Logs what a session has done outside its cells, if anything.
    pub fn log_the_rest(&self) -> Result<()> {
        let record = std::mem::take(&mut *self.record());
        if record == Record::default() { Ok(()) } else { self.log("end", &[json!(record)]) }
    }

    /// For one of rung's own cells, which gets no line.
    pub fn begin_unlogged(&self) -> Entry {
        Entry { job_context: self.clone(), head: None }
    }
}

impl Entry {
    /// Whose line it is.
    pub fn job_context(&self) -> &JobContext {
        &self.job_context
    }

    /// Writes the line. A job whose line cannot be written has failed.
    pub fn finish(mut self, outcome: &mut Outcome, record: &Record) {
        if let Err(error) = self.write(outcome, json!(outcome.status), record) {
            outcome.fail(error);
        }
    }

    fn write(&mut self, outcome: &Outcome, status: Value, record: &Record) -> Result<()> {
        let Some(head) = self.head.take() else { return Ok(()) };
        let end = json!({
            "status": status,
            "exit_code": outcome.exit_code,
            "error": outcome.error.as_ref().filter(|it| it.traceback.is_none()).map(|it| &it.message),
            "tier": outcome.tier(),
            "backend": outcome.backend.map(|backend| backend.as_str()),
            "escalation": outcome.escalation,
            "usage": outcome.usage.to_json(),
            "hidden": outcome.hidden.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>(),
        });
        self.job_context.log("job", &[head, end, files(&outcome.files), json!(record)])
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if self.head.is_some() {
            let record = std::mem::take(&mut *self.job_context.record());
            // There is nobody left to tell.
            let _ = self.write(&Outcome::new(crate::Status::Failed), json!("cancelled"), &record);
        }
    }
}

pub(super) fn files(changes: &[Change]) -> Value {
    let listed: Vec<_> = changes.iter().take(MAX_FILES).map(file).collect();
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
