//! The result of a job or a cell, as programs read it.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Backend, ErrorCode, Escalation, Id, Moved, Status, TierName};

/// How a job or a cell ended. `rung run --json` prints this object, and the server returns it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunResult {
    /// The kind of ending.
    pub status: Status,
    /// The job's exit status, or 128 plus the signal that killed it. It is null if rung ended the job.
    #[schema(required)]
    pub exit_code: Option<u8>,
    /// The standard output, with U+FFFD for any bytes that are not UTF-8.
    pub stdout: String,
    /// The exact standard output. It is there only if that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_base64: Option<String>,
    /// The standard error, with U+FFFD for any bytes that are not UTF-8.
    pub stderr: String,
    /// The exact standard error. It is there only if that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr_base64: Option<String>,
    /// Whether any output, the value, the error or a collected file is cut or left out.
    pub truncated: bool,
    /// The `repr` of the last expression.
    #[schema(required)]
    pub value: Option<String>,
    /// What went wrong.
    #[schema(required)]
    pub error: Option<JobError>,
    /// What the user can do about the error.
    #[schema(required)]
    pub hint: Option<String>,
    /// What the job displayed, each by media type.
    #[schema(value_type = Vec<std::collections::BTreeMap<String, Value>>)]
    pub outputs: Vec<Map<String, Value>>,
    /// What the job changed in its working directory.
    pub files: Vec<FileChange>,
    /// The job's changes as a unified diff, if that was asked for.
    #[schema(required)]
    pub diff: Option<String>,
    /// The host files that were hidden from the job, in the folders that it looked into.
    pub hidden: Vec<String>,
    /// The record that undoes the job's changes to host folders.
    #[schema(required)]
    pub undo: Option<String>,
    /// Each `HOST:PORT` that the job was refused.
    pub denied_hosts: Vec<String>,
    /// What the operator should know, though it stopped nothing.
    pub warnings: Vec<String>,
    /// The tier where the job ended. It is null if the job never started.
    #[schema(required)]
    pub tier: Option<TierName>,
    /// What that tier ran on.
    #[schema(required)]
    pub backend: Option<Backend>,
    /// The layers of the jail that the host lacks.
    pub weakened: Vec<String>,
    /// Why the job climbed.
    #[schema(required)]
    pub escalation: Option<Escalation>,
    /// For a cell that climbed, what became of its context's variables.
    #[schema(required)]
    pub moved: Option<Moved>,
    /// Whether the cell ended its interpreter, so that the next starts without variables.
    pub restarted: bool,
    /// What the job used.
    pub usage: RunUsage,
    /// The id of the job or cell in rung's log.
    pub id: Id,
}

/// The job's uncaught exception, or what rung has to say about the job's ending.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobError {
    /// The exception's class, or one of rung's own names.
    pub name: String,
    /// The exception's text.
    pub message: String,
    /// The traceback, as the interpreter prints it. It is null where the error is rung's.
    #[schema(required)]
    pub traceback: Option<String>,
    /// The kind of error. It is `exception` for one that the job raised, whatever its name.
    pub code: ErrorCode,
}

/// A change that a job made to its working directory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    /// What happened to the file.
    pub change: FileChangeKind,
    /// With `collect`, the file's bytes. It is null for a link, for a deleted file, and for a file
    /// past `max_output`, which sets `truncated`.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub content_base64: Option<Option<String>>,
    /// With `collect`, the target of a symbolic link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// The path from the working directory.
    pub path: String,
    /// The file's size in bytes.
    pub size: u64,
}

impl FileChange {
    /// Returns a change without the file's content.
    pub fn new(path: impl Into<String>, change: FileChangeKind, size: u64) -> Self {
        Self { change, content_base64: None, link: None, path: path.into(), size }
    }
}

/// What happened to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileChangeKind {
    /// The file is new.
    Created,
    /// The file was there before, and has changed.
    Modified,
    /// The file is gone.
    Deleted,
}

/// What a job used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Usage)]
pub struct RunUsage {
    /// The processor time of the job's own code, in every tier that it ran in.
    pub cpu_ms: f64,
    /// The most memory that the job held.
    pub peak_memory_bytes: u64,
    /// The time from start to end, with any boot and install, and without first-time set-up.
    pub wall_ms: f64,
}

/// Tells a field that is null from one that is missing.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(field).map(Some)
}

#[cfg(test)]
mod tests {
    use utoipa::PartialSchema;

    use super::*;

    const RESULT: &str = concat!(
        r#"{"status":"error","exit_code":1,"stdout":"","stderr":"","truncated":false,"value":null,"#,
        r#""error":{"name":"E","message":"m","traceback":null,"code":"exception"},"hint":null,"#,
        r#""outputs":[{"text/plain":"1"}],"files":[{"change":"created","path":"a","size":1},"#,
        r#"{"change":"deleted","content_base64":null,"path":"b","size":0}],"diff":null,"#,
        r#""hidden":[],"undo":null,"denied_hosts":[],"warnings":[],"tier":"vm","#,
        r#""backend":"emulated","weakened":[],"escalation":{"when":"during","reason":"r"},"#,
        r#""moved":{"by":"replay","whole":true,"lost":[]},"restarted":false,"#,
        r#""usage":{"cpu_ms":0.5,"peak_memory_bytes":1,"wall_ms":2.0},"id":"00000000000000ff"}"#,
    );

    #[test]
    fn a_result_is_written_as_it_was_read() {
        let result: RunResult = serde_json::from_str(RESULT).unwrap();
        assert_eq!(serde_json::to_string(&result).unwrap(), RESULT);
    }

    #[test]
    fn the_schema_requires_just_the_fields_that_every_result_has() {
        let result: Map<String, Value> = serde_json::from_str(RESULT).unwrap();
        let schema = serde_json::to_value(RunResult::schema()).unwrap();
        let mut required: Vec<String> = serde_json::from_value(schema["required"].clone()).unwrap();
        let mut fields: Vec<_> = result.keys().cloned().collect();
        fields.sort();
        required.sort();
        assert_eq!(fields, required);
    }
}
