//! A job's standard input, which outlasts any one attempt: a rerun reads the same bytes.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::pin::Pin;

use rung_wire::MAX_CHUNK;
use tempfile::SpooledTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{ByteSize, Doing, Error, Hint, Policy, Result, block_in_place};

/// Recorded input beyond this goes to an unnamed file.
const RECORDED_IN_MEMORY: usize = 8 << 20;

/// Where a job's standard input comes from. It is read a piece at a time, as the guest asks, which in Linux is
/// before the job reads. [`Outcome::input_read`](crate::Outcome::input_read) tells how much it did.
pub type Input = Pin<Box<dyn AsyncRead + Send>>;

/// An [`Input`] that is recorded, so that it can go back.
pub struct Stdin {
    input: Input,
    is_absent: bool,
    /// The bytes from `record_start` to `record_end`, or why they were not kept.
    record: io::Result<SpooledTempFile>,
    record_start: u64,
    record_end: u64,
    is_recording: bool,
    position: u64,
    /// How much of what has been given out a program has read.
    bytes_read: u64,
    limit: ByteSize,
}

impl Stdin {
    /// Starts recording `input`, up to the policy's disk limit.
    pub fn new(input: Input, policy: &Policy) -> Self {
        let record = Ok(SpooledTempFile::new(RECORDED_IN_MEMORY));
        Self {
            input,
            is_absent: false,
            record,
            record_start: 0,
            record_end: 0,
            is_recording: true,
            position: 0,
            bytes_read: 0,
            limit: policy.disk,
        }
    }

    /// Returns an input that is at its end.
    pub fn empty() -> Self {
        Self::new(Box::pin(tokio::io::empty()), &Policy::default())
    }

    /// Returns the input of work that was given none. Programs find `/dev/null`, and not an empty
    /// pipe, which some would read in place of their files.
    pub fn absent() -> Self {
        Self { is_absent: true, ..Self::empty() }
    }

    /// Whether this is [`Stdin::absent`].
    pub fn is_absent(&self) -> bool {
        self.is_absent
    }

    /// Says that the input will not go back again.
    pub fn stop_recording(&mut self) {
        self.is_recording = false;
    }

    /// Records the input again, so that it can go back as far as its present position. A record that
    /// has a gap is dropped.
    pub fn resume_recording(&mut self) {
        self.is_recording = true;
        if self.record.is_err() || self.position > self.record_end {
            self.record = Ok(SpooledTempFile::new(RECORDED_IN_MEMORY));
            self.record_start = self.position;
            self.record_end = self.position;
        }
    }

    /// Whether the input may go back again, for a rerun.
    pub(crate) fn is_recording(&self) -> bool {
        self.is_recording
    }

    /// Returns how many bytes programs have read, as far as their guest has said.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Takes a guest's word that `count` more bytes of the last piece have been read.
    pub(crate) fn note_read(&mut self, count: u32) {
        self.bytes_read = self.position.min(self.bytes_read + u64::from(count));
    }

    /// Returns how many bytes have been given out.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes back to an earlier [`position`](Self::position).
    pub fn return_to(&mut self, position: u64) -> Result<()> {
        let cause = match &self.record {
            Err(error) => Some(error.to_string()),
            Ok(_) => (position < self.record_start).then(|| "it was read on Linux".into()),
        };
        if let Some(cause) = cause
            && position != self.position
        {
            let message =
                format!("the job must climb, and the input that it read was not kept: {cause}");
            return Err(Error::unsupported(message).hint(Hint::StartInVm));
        }
        self.position = position;
        self.bytes_read = self.bytes_read.min(position);
        Ok(())
    }

    /// Returns the next bytes, or none at the end. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Vec<u8>> {
        // A guest asks for a piece when it is done with the last.
        self.bytes_read = self.position;
        let mut bytes = Vec::with_capacity(MAX_CHUNK);
        match &mut self.record {
            Ok(file) if self.position < self.record_end => {
                let read = use_record(file, self.record_end - self.record_start, |file| {
                    file.seek(SeekFrom::Start(self.position - self.record_start))?;
                    file.take(MAX_CHUNK as u64).read_to_end(&mut bytes)
                });
                read.doing("read the recorded input")?;
            }
            _ => {
                self.input.read_buf(&mut bytes).await.doing("read standard input")?;
                self.keep(&bytes);
            }
        }
        self.position += bytes.len() as u64;
        Ok(bytes)
    }

    fn keep(&mut self, bytes: &[u8]) {
        let Some(file) = self.record.as_mut().ok().filter(|_| self.is_recording) else { return };
        self.record_end += bytes.len() as u64;
        let size = self.record_end - self.record_start;
        let kept = if ByteSize(size) > self.limit {
            Err(io::Error::other(format!("it is over the disk limit of {}", self.limit)))
        } else {
            use_record(file, size, |file| {
                file.seek(SeekFrom::End(0))?;
                file.write_all(bytes)
            })
        };
        if let Err(error) = kept {
            tracing::debug!(%error, "the input is no longer recorded, so the job cannot climb");
            self.record = Err(error);
        }
    }
}

/// Runs `work` on a record of `size` bytes, which is on a disk if it is large.
fn use_record<T>(
    file: &mut SpooledTempFile,
    size: u64,
    work: impl FnOnce(&mut SpooledTempFile) -> T,
) -> T {
    if size > RECORDED_IN_MEMORY as u64 { block_in_place(|| work(file)) } else { work(file) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    #[tokio::test]
    async fn a_rerun_reads_the_same_input_and_then_the_rest() {
        let input = AsyncReadExt::chain(&b"one"[..], &b"two"[..]);
        let mut stdin = Stdin::new(Box::pin(input), &Policy::default());
        assert_eq!(stdin.next().await.unwrap(), b"one");
        stdin.return_to(1).unwrap();
        for expected in [&b"ne"[..], b"two", b""] {
            assert_eq!(stdin.next().await.unwrap(), expected);
        }
        stdin.return_to(0).unwrap();
        assert_eq!(stdin.next().await.unwrap(), b"onetwo");
    }

    #[tokio::test]
    async fn recording_resumes_from_the_present_position() {
        let input = AsyncReadExt::chain(&b"one"[..], &b"two"[..]);
        let mut stdin = Stdin::new(Box::pin(input), &Policy::default());
        stdin.stop_recording();
        stdin.next().await.unwrap();
        stdin.resume_recording();
        assert_eq!(stdin.next().await.unwrap(), b"two");
        assert_eq!(stdin.return_to(2).unwrap_err().status, Status::Unsupported);
        stdin.return_to(4).unwrap();
        assert_eq!(stdin.next().await.unwrap(), b"wo");
    }

    #[tokio::test]
    async fn input_too_large_to_keep_stops_a_climb() {
        let policy = Policy { disk: ByteSize(2), ..Policy::default() };
        let mut stdin = Stdin::new(Box::pin(&b"one"[..]), &policy);
        stdin.next().await.unwrap();
        assert_eq!(stdin.return_to(0).unwrap_err().status, Status::Unsupported);
    }
}
