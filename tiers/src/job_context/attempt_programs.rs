//! The programs of an attempt in wasm, which the audit log lists unless a rerun runs them again.

use super::{ActivityRecord, JobContext};

/// Collects an attempt's programs, and adds them to its job's record when it is dropped.
pub(crate) struct AttemptPrograms {
    job_context: JobContext,
    record: ActivityRecord,
}

impl AttemptPrograms {
    pub fn new(job_context: &JobContext) -> Self {
        Self { job_context: job_context.clone(), record: ActivityRecord::default() }
    }

    pub fn note(&mut self, words: &[Vec<u8>]) {
        self.record.note_program(words);
    }

    /// Leaves the programs out of the record.
    pub fn discard(mut self) {
        self.record = ActivityRecord::default();
    }
}

impl Drop for AttemptPrograms {
    fn drop(&mut self) {
        self.job_context.record().add(std::mem::take(&mut self.record));
    }
}
