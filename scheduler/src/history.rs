//! The cells that a context has run in wasm, for Linux to run again.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use bincode::{Decode, Encode};
use rung_store::PathContext;
use rung_tiers::agent::{Action, MAX_PIECE};
use rung_tiers::{DetachedFile, Doing, Ending, Field, Ran, Request, Result, ToolCalls};

/// The bytes of sources and readings that are kept.
const MAX_HISTORY: usize = 64 << 20;

/// The most bytes that a history may have when it takes an upload.
const ROOM_FOR_UPLOADS: usize = 16 << 20;

/// The words of a cell's output that a replay's is compared by.
const MAX_WORDS: usize = 10_000;

/// The record that opens a cell's request, and says when the cell ended. No runner reads it.
const ENDED: &str = "ended";

/// What led a context's interpreter to its present state. Paused sessions store it as bincode, so its
/// fields must not change.
#[derive(Clone, Default, Encode, Decode)]
pub struct History {
    pub cells: Vec<PastCell>,
    pub bytes: usize,
    /// Whether `cells` do not lead from the grants to the present.
    pub has_gap: bool,
    /// What the host, a command or another context did at a path, each after so many cells.
    pub uploads: Vec<(usize, String, Action)>,
}

/// One cell of a [`History`], and how it ended.
#[derive(Clone, Encode, Decode)]
pub struct PastCell {
    pub request: Vec<u8>,
    status: u8,
    stdout: u32,
    calls: Vec<(String, Vec<u8>, Vec<u8>)>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && !self.has_gap
    }

    /// Forgets the cells, since a replay of them could not lead to the present state.
    pub fn start_over(&mut self) {
        *self = Self { has_gap: true, ..Self::default() };
    }

    pub fn add(&mut self, request: &Request, ran: &Ran, stdout: &[u8]) {
        let mut stored = Request::default().with(Field::Ended(SystemTime::now())).into_bytes();
        stored.extend(request.clone().with(Field::Readings(ran.effects.readings())).into_bytes());
        self.bytes += stored.len() + ran.effects.tool_calls().bytes;
        match ran.ending {
            Ending::Returned(status)
                if !self.has_gap && !ran.interrupted && self.bytes <= MAX_HISTORY =>
            {
                let calls = ran.effects.tool_calls().made.clone().into();
                let stdout = digest_of_words(stdout);
                self.cells.push(PastCell { request: stored, status, stdout, calls });
            }
            _ => self.start_over(),
        }
    }

    /// Returns the source of each cell.
    pub fn sources(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().filter_map(|cell| Request::source_in(&cell.request))
    }

    pub fn add_upload(&mut self, path: String, action: Action) {
        self.bytes += path.len() + size_of::<(usize, String, Action)>();
        self.bytes += if let Action::Write(_, bytes) = &action { bytes.len() } else { 0 };
        if self.has_gap || self.bytes > ROOM_FOR_UPLOADS {
            self.start_over();
        } else {
            self.uploads.push((self.cells.len(), path, action));
        }
    }

    /// Adds the upload of a whole file.
    pub fn add_file(&mut self, path: &str, file: &mut DetachedFile) {
        self.add_upload(path.into(), Action::Replace);
        for offset in (0..file.size()).step_by(MAX_PIECE) {
            match file.read_at(offset) {
                Ok(piece) if !self.has_gap => {
                    self.add_upload(path.into(), Action::Write(offset, piece))
                }
                _ => return self.start_over(),
            }
        }
    }

    /// Reads a stored history. This blocks.
    pub fn read(path: &Path) -> Result<Self> {
        let config = bincode::config::standard().with_limit::<{ 2 * MAX_HISTORY }>();
        let decoded = bincode::decode_from_slice(&fs::read(path).at("read", path)?, config);
        Ok(decoded.map_err(std::io::Error::other).at("read", path)?.0)
    }

    /// Stores the history. This blocks.
    pub fn write(&self, path: &Path) -> Result<()> {
        let encoded = bincode::encode_to_vec(self, bincode::config::standard());
        Ok(fs::write(path, encoded.doing("encode a history")?).at("write", path)?)
    }
}

impl PastCell {
    pub fn tool_calls(&self) -> ToolCalls {
        ToolCalls { made: self.calls.clone().into(), ..ToolCalls::default() }
    }

    /// Whether a replay ended as the cell did.
    pub fn ended_like(&self, ran: &Ran) -> bool {
        !ran.timed_out && ran.ending == Ending::Returned(self.status)
    }

    /// Whether a replay printed what the cell did, but for numbers.
    pub fn printed_like(&self, stdout: &[u8]) -> bool {
        match self.ended() {
            Some(_) => self.stdout == digest_of_words(stdout),
            None => self.stdout == digest(stdout),
        }
    }

    /// Returns when the cell ended, unless an earlier rung ran it.
    pub fn ended(&self) -> Option<SystemTime> {
        let rest = self.request.strip_prefix(format!("{ENDED} 20\n").as_bytes())?;
        let nanoseconds = str::from_utf8(rest.get(..20)?).ok()?.parse().ok()?;
        Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds))
    }
}

/// Tells outputs apart by their first words that have no digit, since times, addresses and
/// rounding may differ.
fn digest_of_words(output: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    let words = output.split(u8::is_ascii_whitespace);
    let words = words.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit));
    for word in words.take(MAX_WORDS) {
        hasher.update(word);
    }
    hasher.finalize()
}

/// Returns what is stored for a cell with no [`ENDED`] record: it tells outputs apart by their first MiB,
/// and not by the addresses in them.
fn digest(output: &[u8]) -> u32 {
    let output = &output[..output.len().min(1 << 20)];
    let mut in_address = false;
    let kept = output.iter().enumerate().filter(|&(index, byte)| {
        in_address =
            output[..index].ends_with(b" at 0x") || (in_address && byte.is_ascii_hexdigit());
        !in_address
    });
    crc32fast::hash(&kept.map(|(_, byte)| *byte).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_are_left_out_of_a_digest() {
        assert_eq!(digest(b"<f at 0x1a2b> 7"), digest(b"<f at 0x7f001a2b3c40> 7"));
        assert_ne!(digest(b"<f at 0x1a2b> 7"), digest(b"<f at 0x1a2b> 8"));
        assert_ne!(digest(b"0x1a"), digest(b"0x1b"));
    }

    #[test]
    fn numbers_are_left_out_of_a_digest_of_words() {
        let printed = digest_of_words(b"total 1628.894626777442 at 0x1a2b\n");
        assert_eq!(printed, digest_of_words(b"total  1628.8946267774422 at 0x7f001a2b\n"));
        assert_ne!(printed, digest_of_words(b"error 1628.894626777442 at 0x1a2b\n"));
    }

    #[test]
    fn a_stored_history_keeps_its_meaning() {
        let stored = [
            1, 2, b'h', b'i', 3, 252, 0x43, 0xbe, 0xb7, 0xe8, 1, 1, b'f', 1, 4, 1, 5, 2, 0, 1, 1,
            1, b'/', 5,
        ];
        let (history, _): (History, _) =
            bincode::decode_from_slice(&stored, bincode::config::standard()).unwrap();
        let PastCell { request, status, stdout, calls } = &history.cells[0];
        assert_eq!((&request[..], *status, *stdout), (&b"hi"[..], 3, digest(b"a")));
        assert_eq!(*calls, [("f".into(), vec![4], vec![5])]);
        assert_eq!(
            (history.has_gap, history.uploads),
            (false, vec![(1, "/".into(), Action::Remove)])
        );
    }
}
