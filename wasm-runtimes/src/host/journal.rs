//! All that reaches an instance from outside during one cell. Given the same again, wasm does
//! exactly the same again.

use std::collections::VecDeque;

use rung_wire::file::{self, Reply};

/// The bytes that are worth keeping. Past this, a copy of the instance's memory serves better.
pub const MAX_JOURNAL: usize = 8 << 20;

/// One answer from outside.
#[derive(Debug, Clone)]
pub enum JournalEntry {
    File(file::Result),
    Bytes(Vec<u8>),
    Number(i64),
}

impl JournalEntry {
    fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Bytes(bytes) | Self::File(Ok(Reply::Data(bytes))) => bytes.len(),
                Self::File(Ok(Reply::Entries(entries))) => {
                    entries.iter().map(|entry| size_of_val(entry) + entry.name.len()).sum()
                }
                Self::File(_) | Self::Number(_) => 0,
            }
    }
}

#[derive(Default)]
pub enum Journal {
    /// Nothing is kept: this is no cell, or it cannot be repeated.
    #[default]
    Off,
    Writing(Vec<JournalEntry>, usize),
    Reading(VecDeque<JournalEntry>),
}

impl Journal {
    pub fn is_reading(&self) -> bool {
        matches!(self, Self::Reading(_))
    }

    /// Returns the answer that came at this point, if a cell is being repeated.
    pub fn replay(&mut self) -> Option<JournalEntry> {
        match self {
            Self::Reading(rest) => rest.pop_front(),
            _ => None,
        }
    }

    pub fn record(&mut self, entry: impl FnOnce() -> JournalEntry) {
        let Self::Writing(all, size) = self else { return };
        let entry = entry();
        *size += entry.size();
        all.push(entry);
        if *size > MAX_JOURNAL {
            *self = Self::Off;
        }
    }

    /// Returns the recorded number if a cell is being repeated, and else reads and records it.
    pub fn number(&mut self, read: impl FnOnce() -> i64) -> i64 {
        if let Some(JournalEntry::Number(number)) = self.replay() {
            return number;
        }
        let number = read();
        self.record(|| JournalEntry::Number(number));
        number
    }
}
