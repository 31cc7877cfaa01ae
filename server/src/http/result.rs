//! A job's result. [`Outcome`] writes it, and the types here describe it.

#![expect(dead_code, reason = "only the schemas are used")]

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rung_scheduler::Outcome;
use serde::{Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Done;
use crate::run::Collected;

impl Serialize for Done {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(contents) = &self.contents else {
            return Outcome::serialize(&self.outcome, serializer);
        };
        let mut json = serde_json::to_value(&self.outcome).map_err(serde::ser::Error::custom)?;
        let mut left_out = 0;
        for (file, collected) in json["files"].as_array_mut().into_iter().flatten().zip(contents) {
            file["content_base64"] = Value::Null;
            match collected {
                Collected::Bytes(bytes) => file["content_base64"] = STANDARD.encode(bytes).into(),
                Collected::Link(target) => file["link"] = String::from_utf8_lossy(target).into(),
                Collected::Deleted => {}
                Collected::LeftOut => left_out += 1,
            }
        }
        if left_out > 0 {
            json["truncated"] = true.into();
            let warning = format!(
                "`collect` left out {left_out} of the files, which may have `max_output` in all"
            );
            if let Some(warnings) = json["warnings"].as_array_mut() {
                warnings.push(warning.into());
            }
        }
        json.serialize(serializer)
    }
}

/// How a job or a cell ended, as `rung run --json` prints it.
#[derive(ToSchema)]
pub struct RunResult {
    /// `ok`, `error`, `timeout`, `out_of_memory`, `quota`, `denied`, `unsupported` or `failed`.
    status: String,
    #[schema(required)]
    exit_code: Option<u8>,
    stdout: String,
    /// Only if it is not UTF-8.
    stdout_base64: Option<String>,
    stderr: String,
    /// Only if it is not UTF-8.
    stderr_base64: Option<String>,
    /// Whether any output, the value, the error or a collected file is cut or left out.
    truncated: bool,
    /// The `repr` of a last expression.
    #[schema(required)]
    value: Option<String>,
    #[schema(required)]
    error: Option<JobError>,
    #[schema(required)]
    hint: Option<String>,
    /// What was displayed, each by media type.
    outputs: Vec<BTreeMap<String, Value>>,
    files: Vec<FileChange>,
    #[schema(required)]
    diff: Option<String>,
    hidden: Vec<String>,
    #[schema(required)]
    undo: Option<String>,
    denied_hosts: Vec<String>,
    warnings: Vec<String>,
    #[schema(required)]
    tier: Option<String>,
    #[schema(required)]
    backend: Option<String>,
    /// The layers of the jail that the host lacks.
    weakened: Vec<String>,
    #[schema(required)]
    escalation: Option<Escalation>,
    #[schema(required)]
    moved: Option<Moved>,
    /// Whether the cell ended the interpreter.
    restarted: bool,
    usage: Usage,
}

#[derive(ToSchema)]
struct JobError {
    name: String,
    message: String,
    #[schema(required)]
    traceback: Option<String>,
}

#[derive(ToSchema)]
struct FileChange {
    path: String,
    /// `created`, `modified` or `deleted`.
    change: String,
    size: u64,
    /// With `collect`. It is null for a link, for a deleted file, and for one past `max_output`, which
    /// sets `truncated`.
    content_base64: Option<String>,
    /// With `collect`, what a symbolic link says.
    link: Option<String>,
}

/// Why it left wasm.
#[derive(ToSchema)]
struct Escalation {
    /// `before` or `during`.
    when: String,
    reason: String,
}

/// What became of a session's variables when it climbed.
#[derive(ToSchema)]
struct Moved {
    /// `transfer` or `replay`.
    by: String,
    whole: bool,
    lost: Vec<String>,
}

#[derive(ToSchema)]
struct Usage {
    wall_ms: f64,
    cpu_ms: f64,
    peak_memory_bytes: u64,
}

#[cfg(test)]
mod tests {
    use utoipa::PartialSchema;

    use super::*;

    #[test]
    fn the_schema_requires_just_the_fields_that_a_result_has() {
        let result = serde_json::to_value(Outcome::new(rung_scheduler::Status::Ok)).unwrap();
        let schema = serde_json::to_value(RunResult::schema()).unwrap();
        let mut fields: Vec<_> = result.as_object().unwrap().keys().cloned().collect();
        let mut required: Vec<String> = serde_json::from_value(schema["required"].clone()).unwrap();
        fields.sort();
        required.sort();
        assert_eq!(fields, required);
    }
}
