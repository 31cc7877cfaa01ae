//! Writing a job's changes to its `rw` mounts: approved, undoable and on record.

use rung_store::Data;
use rung_workspace::{Applied, Journal};
use serde_json::json;

use super::{AuditTrail, JobContext, audit};
use crate::{ApprovalMode, CommandHint, Doing, Error, Question, Result, Workspace, block_in_place};

/// The bytes of diff that an approver is given.
const MAX_DIFF: usize = 1 << 20;

/// Returns the data folder's journal of applied changes, from which they can be undone.
pub fn journal(data: &Data) -> Journal {
    Journal::new(data.root().join("undo"))
}

impl JobContext {
    /// Applies all the changes or none. Refused changes are set aside, and the error says where.
    pub async fn apply(&self, workspace: &mut Workspace) -> Result<Applied> {
        let changes = block_in_place(|| workspace.pending());
        if changes.is_empty() {
            return Ok(Applied { id: None, mounts: Vec::new() });
        }
        let journal = journal(self.parts.data.as_ref().map_err(Error::clone)?);
        let describe = |(folder, changes): &(std::path::PathBuf, Vec<_>)| {
            let mut about = audit::files(changes);
            about["folder"] = json!(folder.to_string_lossy());
            about
        };
        let mounts: Vec<_> = changes.iter().map(describe).collect();
        let diff = match self.parts.approvals.mode() {
            ApprovalMode::Ask => block_in_place(|| workspace.pending_diff(MAX_DIFF))
                .doing("compare the job's files")?,
            _ => Vec::new(),
        };
        let question = Question::Apply { changes, diff };
        let refused = Error::denied(format!("the job was not allowed to {question}"));
        let applied = if self.parts.audit.as_ref().is_some_and(AuditTrail::has_lost_a_line) {
            Err(Error::failed("nothing was applied, since the audit log cannot be written"))
        } else if self.parts.approvals.decide(question).await {
            block_in_place(|| workspace.apply(&journal)).map_err(Error::from)
        } else {
            Err(refused)
        };
        let applied =
            applied.map_err(|error| match block_in_place(|| workspace.set_aside(&journal)) {
                Ok(folder) => Error {
                    message: format!("{error}; its files are in {}", folder.display()),
                    ..error
                },
                Err(cause) => {
                    tracing::warn!(
                        error = cause.to_string(),
                        "cannot set aside changes that were not applied"
                    );
                    error
                }
            });
        let line = json!({
            "mounts": mounts,
            "undo": applied.as_ref().ok().map(|applied| &applied.id),
            "error": applied.as_ref().err().map(|error| &error.message),
        });
        let record = json!(std::mem::take(&mut *self.record()));
        match (self.log("apply", &[line, record]), applied) {
            (Err(error), Ok(_)) => Err(error.hint(CommandHint::ChangesWereApplied)),
            (_, applied) => applied,
        }
    }
}
