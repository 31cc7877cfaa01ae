//! The last commands that ended in wasm, which callers can list and follow as they can the VM's.

use std::collections::VecDeque;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use bincode::config::standard;
use bincode::{Decode, Encode};
use parking_lot::Mutex;
use rung_store::PathContext;
use rung_tiers::agent::{Command, Listed, Output, long_script};
use rung_tiers::{Doing, Ending, Result};

/// The commands that are remembered after their end, on all tiers together.
const MAX_ENDED: usize = 16;
/// The room for the last output of each.
const KEPT: usize = 512 << 10;
/// The most bytes that a stored table takes once it is read.
const MAX_STORED: usize = 256 << 20;
/// The process ids of commands in wasm: within Linux's range, and far above those of a VM.
const FIRST_PID: u32 = 3_000_000;
const PIDS: u32 = 1_000_000;

/// A session's table of the commands that ended in wasm.
#[derive(Default)]
pub(crate) struct EndedCommands(Mutex<CommandTable>);

/// The contents of [`EndedCommands`]. Paused sessions store it as bincode, so its fields must not change.
#[derive(Clone, Default, Encode, Decode)]
pub(in crate::session) struct CommandTable {
    /// The oldest first, each after the process id of the VM's last command before it.
    commands: VecDeque<(Option<u32>, EndedCommand)>,
    last_in_vm: Option<u32>,
    /// How many process ids have been given out, since they last began again.
    pids_used: u32,
}

/// A command that has run in wasm.
#[derive(Clone, Encode, Decode)]
pub(crate) struct EndedCommand {
    pub pid: u32,
    /// What it was started with. A long script is cut short.
    pub command: Command,
    pub output: KeptOutput,
    pub ending: Ending,
}

/// The end of a command's output.
#[derive(Clone, Encode, Decode)]
pub(crate) struct KeptOutput {
    pieces: VecDeque<Output>,
    /// The bytes that the command wrote in all.
    end: u64,
}

impl EndedCommand {
    pub fn new(pid: u32, command: &Command, output: Vec<Output>, ending: Ending) -> Self {
        let command = Command { words: long_script::shown(&command.words), ..command.clone() };
        let output = KeptOutput { end: output.last().map_or(0, end_of), pieces: output.into() };
        Self { pid, command, output, ending }
    }
}

impl CommandTable {
    /// Reads a stored table. Without a file it is empty. This blocks.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.at("read", path)?,
        };
        let decoded = bincode::decode_from_slice(&bytes, standard().with_limit::<MAX_STORED>());
        Ok(decoded.map_err(std::io::Error::other).at("read", path)?.0)
    }

    /// Stores the table, unless it is empty. This blocks.
    pub fn write(&self, path: &Path) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        let encoded = bincode::encode_to_vec(self, standard()).doing("encode the commands")?;
        Ok(fs::write(path, encoded).at("write", path)?)
    }
}

impl EndedCommands {
    pub(in crate::session) fn table(&self) -> CommandTable {
        self.0.lock().clone()
    }

    pub(in crate::session) fn restore(&self, table: CommandTable) {
        *self.0.lock() = table;
    }

    /// Returns the process id for the next command in wasm.
    pub fn next_pid(&self) -> u32 {
        let mut table = self.0.lock();
        table.pids_used = (table.pids_used + 1) % PIDS;
        FIRST_PID + table.pids_used
    }

    /// Remembers a command and its last output.
    pub fn add(&self, ended: &EndedCommand) {
        let EndedCommand { pid, command, output, ending } = ended;
        let kept = EndedCommand {
            pid: *pid,
            command: command.clone(),
            output: output.last_part(),
            ending: ending.clone(),
        };
        let table = &mut *self.0.lock();
        table.commands.push_back((table.last_in_vm, kept));
        if table.commands.len() > MAX_ENDED {
            table.commands.pop_front();
        }
    }

    /// Takes note of a command that has started in the VM, for the order of the list.
    pub fn note_start_in_vm(&self, pid: u32) {
        self.0.lock().last_in_vm = Some(pid);
    }

    pub fn find(&self, pid: u32) -> Option<EndedCommand> {
        let table = self.0.lock();
        table.commands.iter().map(|(_, ended)| ended).rfind(|ended| ended.pid == pid).cloned()
    }

    /// Returns these commands among the VM's, in the order in which they started.
    pub fn list_among(&self, mut all: Vec<Listed>) -> Vec<Listed> {
        let mut next = 0;
        for (after, ended) in &self.0.lock().commands {
            let earlier = all.iter().rposition(|listed| Some(listed.pid) == *after);
            next = next.max(earlier.map_or(0, |index| index + 1));
            let ending = Some(ended.ending.clone());
            all.insert(next, Listed { pid: ended.pid, command: ended.command.clone(), ending });
            next += 1;
        }
        let mut excess =
            all.iter().filter(|listed| listed.ending.is_some()).skip(MAX_ENDED).count();
        all.retain(|listed| {
            let goes = excess > 0 && listed.ending.is_some();
            excess -= usize::from(goes);
            !goes
        });
        all
    }

    /// Returns roughly the bytes that the table takes.
    pub fn memory(&self) -> u64 {
        let size = |ended: &EndedCommand| {
            let words = ended.command.words.iter().map(String::len);
            ended.output.pieces.iter().map(room_for).chain(words).sum::<usize>() as u64
        };
        self.0.lock().commands.iter().map(|(_, ended)| size(ended)).sum()
    }
}

impl KeptOutput {
    /// Drops what comes before `from`, or else all. Returns the position at which the rest begins.
    pub fn skip_to(&mut self, from: Option<u64>) -> u64 {
        let oldest = self.pieces.front().map_or(self.end, |piece| piece.position);
        let position = from.unwrap_or(self.end).max(oldest).min(self.end);
        self.pieces.retain(|piece| end_of(piece) > position);
        if let Some(first) = self.pieces.front_mut() {
            let seen = usize::try_from(position.saturating_sub(first.position)).unwrap_or(0);
            first.bytes.drain(..seen);
            first.position = position;
        }
        position
    }

    pub fn next_piece(&mut self) -> Option<Output> {
        self.pieces.pop_front()
    }

    /// Returns the last pieces, as many as are kept.
    fn last_part(&self) -> Self {
        let mut room_used = 0;
        let fitting = self.pieces.iter().rev().take_while(|piece| {
            room_used += room_for(piece);
            room_used <= KEPT
        });
        let first = self.pieces.len() - fitting.count();
        Self { pieces: self.pieces.range(first..).cloned().collect(), end: self.end }
    }
}

fn end_of(piece: &Output) -> u64 {
    piece.position + piece.bytes.len() as u64
}

fn room_for(piece: &Output) -> usize {
    size_of::<Output>() + piece.bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(pid: u32, pieces: &[Vec<u8>]) -> EndedCommand {
        let mut end = 0;
        let output = pieces.iter().map(|bytes| {
            let position = end;
            end += bytes.len() as u64;
            Output { position, is_stderr: false, bytes: bytes.clone() }
        });
        EndedCommand::new(pid, &Command::default(), output.collect(), Ending::Code(0))
    }

    #[test]
    fn a_late_reader_gets_what_is_kept_from_where_it_asks() {
        let table = EndedCommands::default();
        table.add(&ended(1, &[vec![0; KEPT], "abc".into(), "de".into()]));
        let start = KEPT as u64;
        for (from, position, rest) in [
            (Some(0), start, "abcde"),
            (Some(start + 1), start + 1, "bcde"),
            (Some(u64::MAX), start + 5, ""),
            (None, start + 5, ""),
        ] {
            let mut output = table.find(1).unwrap().output;
            assert_eq!(output.skip_to(from), position);
            let pieces = std::iter::from_fn(|| output.next_piece());
            assert_eq!(pieces.flat_map(|piece| piece.bytes).collect::<Vec<_>>(), rest.as_bytes());
        }
    }

    #[test]
    fn the_list_has_both_tiers_in_order_and_only_the_last_that_ended() {
        let in_vm = |pid, ending| Listed { pid, command: Command::default(), ending };
        let table = EndedCommands::default();
        table.add(&ended(100, &[]));
        table.note_start_in_vm(1);
        table.note_start_in_vm(2);
        table.add(&ended(101, &[]));
        table.add(&ended(102, &[]));
        let pids = || {
            let all = vec![in_vm(1, None), in_vm(2, Some(Ending::Code(0))), in_vm(3, None)];
            table.list_among(all).iter().map(|listed| listed.pid).collect::<Vec<_>>()
        };
        assert_eq!(pids(), [100, 1, 2, 101, 102, 3]);
        for pid in 103..117 {
            table.add(&ended(pid, &[]));
        }
        assert_eq!(pids(), [1].into_iter().chain(101..117).chain([3]).collect::<Vec<_>>());
    }
}
