//! What the streams keep back of an attempt until it is known to be the last: output that a rerun
//! might not repeat, and its programs for the audit log.

use tokio::time::Instant;

use super::Streams;
use crate::job_context::AttemptPrograms;
use crate::output::{Hold, Piece};
use crate::{Rerun, shell_script};

impl Streams<'_> {
    /// Begins an attempt, and says where it may be made again.
    pub fn begin_attempt(&mut self, rerun: Rerun) {
        // Only shown output and tool calls cannot be taken back.
        let has_lasting_effects = self.is_shown || self.job_context.has_tools();
        self.hold = Hold::new(if has_lasting_effects { rerun } else { Rerun::Never });
    }

    /// Says which command the attempt is about to run, since a guest tells only the start of a script.
    pub fn expect_command(&mut self, words: &[impl AsRef<[u8]>]) {
        if let Some(script) = shell_script(words) {
            self.expect_script(script);
        }
    }

    /// Says which script the attempt's first program, a shell, is about to run.
    pub fn expect_script(&mut self, script: &[u8]) {
        self.hold.expect_script(script);
    }

    /// Says that `cause` may make a rerun's output differ from this attempt's.
    pub fn note_varying(&mut self, cause: &str) {
        self.hold.note_varying(cause);
    }

    /// Passes on all that has been kept back, since no further attempt will be made.
    pub fn release(&mut self) {
        let mut pieces = std::mem::take(&mut self.withheld);
        pieces.extend(self.hold.end());
        self.write(pieces);
        self.programs = None;
    }

    /// Ends the holding for a program that is over. What an abandoned one has left is set aside.
    pub(crate) fn end_program(&mut self, is_abandoned: bool) {
        let pieces = self.hold.end();
        if is_abandoned {
            self.withheld.extend(pieces);
        } else {
            self.write(pieces);
        }
    }

    /// Takes note of a program that an attempt in wasm has executed, with its arguments.
    pub(crate) fn note_program(&mut self, words: &[Vec<u8>]) {
        self.hold.note_program(words, Instant::now());
        self.programs.get_or_insert_with(|| AttemptPrograms::new(&self.job_context)).note(words);
    }

    /// Passes on the held output that has waited long enough.
    pub(crate) fn review_hold(&mut self) {
        let due = self.hold.review(Instant::now());
        self.write(due);
    }

    pub(super) fn write_or_hold(&mut self, piece: Piece) {
        if !self.is_shown {
            return self.write([piece]);
        }
        let due = self.hold.write(piece, Instant::now());
        self.write(due);
    }
}
