//! An interpreter between two cells, as what sets it apart from a new one.
//!
//! Paused sessions store its encoding: a version, then bincode. Neither it nor [`SavedHost`] may change
//! without a new version, and every old version must still be read.

use wasmtime::{Memory, Result, Store, ensure, format_err};

use crate::host::{Host, SavedHost};
use crate::split::PAGE as WASM_PAGE;

const VERSION: u8 = 1;
/// The host's page size, so that what is left alone stays shared with the snapshot.
pub const PAGE: usize = 4096;
/// A bound on the bytes that either end of the encoding takes.
const MAX_END: usize = 1 << 30;
const MAX_SNAPSHOT: usize = 1 << 30;
/// The pages that are compared or copied before the thread goes to the worker's other sandboxes.
pub const PAGES_PER_TURN: usize = 1024;
/// The bytes of [`PAGES_PER_TURN`] pages.
pub const TURN: usize = PAGES_PER_TURN * PAGE;

/// What the encoding starts with: the version, the memory's length, the numbers of the pages, and the
/// length of their bytes. Those bytes follow, and then [`SavedHost`].
type Head = (u8, u64, Vec<u32>, u64);

pub struct State {
    /// The length of linear memory.
    size: u64,
    /// The pages that differ, in order.
    numbers: Vec<u32>,
    /// The pages' bytes are those from `start` on, so that an encoding need not be copied.
    bytes: Vec<u8>,
    start: usize,
    pub host: SavedHost,
}

impl State {
    /// A state that has no pages until they are [added](Self::add).
    pub fn new(host: SavedHost) -> Self {
        Self { size: 0, numbers: Vec::new(), bytes: Vec::new(), start: 0, host }
    }

    /// Takes in the next `piece` of memory. `new` is all the memory that an instance starts with.
    /// Only the pages that `may_differ` are read.
    pub fn add(&mut self, piece: &[u8], may_differ: &[bool], new: &[u8]) -> Result<()> {
        let offset = usize::try_from(self.size)?;
        let before = new.get(offset..).unwrap_or_default().chunks(PAGE);
        let before = before.chain(std::iter::repeat(&[0; PAGE][..]));
        let numbers = u32::try_from(offset / PAGE)?..;
        let pages = numbers.zip(piece.chunks(PAGE)).zip(before);
        for (((number, page), before), may_differ) in pages.zip(may_differ) {
            if *may_differ && page != before {
                self.numbers.push(number);
                self.bytes.extend_from_slice(page);
            }
        }
        self.size += piece.len() as u64;
        Ok(())
    }

    pub fn pages(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Writes the state's pages into a new instance's memory.
    pub async fn fill(&self, memory: Memory, store: &mut Store<Host>) -> Result<()> {
        let missing = usize::try_from(self.size)?.saturating_sub(memory.data_size(&*store));
        memory.grow_async(&mut *store, (missing / WASM_PAGE) as u64).await?;
        for (numbers, pages) in self.numbers.chunks(PAGES_PER_TURN).zip(self.pages().chunks(TURN)) {
            write_pages(numbers, pages, memory.data_mut(&mut *store))?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Returns what the encoding has before [the pages](Self::pages), and what it has after them.
    pub fn encode_ends(&self) -> Result<[Vec<u8>; 2]> {
        let head = (VERSION, self.size, &self.numbers, self.pages().len() as u64);
        Ok([bincode::encode_to_vec(head, config())?, bincode::encode_to_vec(&self.host, config())?])
    }

    pub fn decode(mut bytes: Vec<u8>) -> Result<Self> {
        ensure!(bytes.first() == Some(&VERSION), "the interpreter was saved by a later rung");
        let ((_, size, numbers, length), start): (Head, _) =
            bincode::decode_from_slice(&bytes, config())?;
        let end = start.saturating_add(usize::try_from(length)?);
        let tail = bytes.get(end..).ok_or_else(|| format_err!("the saved pages are cut short"))?;
        let host = bincode::decode_from_slice(tail, config())?.0;
        bytes.truncate(end);
        Ok(Self { size, numbers, bytes, start, host })
    }
}

fn write_pages(numbers: &[u32], pages: &[u8], memory: &mut [u8]) -> Result<()> {
    for (&number, page) in numbers.iter().zip(pages.chunks_exact(PAGE)) {
        let place = memory.get_mut(number as usize * PAGE..).and_then(|at| at.get_mut(..PAGE));
        place.ok_or_else(|| format_err!("a saved page lies outside memory"))?.copy_from_slice(page);
    }
    Ok(())
}

fn config() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<MAX_END>()
}

/// Returns the memory of an interpreter that began as `memory`, and that was saved as `state`.
pub fn snapshot_of(mut memory: Vec<u8>, state: Vec<u8>) -> std::result::Result<Vec<u8>, String> {
    let fill = |state: State| {
        let size = usize::try_from(state.size)?;
        ensure!((memory.len()..=MAX_SNAPSHOT).contains(&size), "its size is {size} bytes");
        memory.resize(size, 0);
        write_pages(&state.numbers, state.pages(), &mut memory)
    };
    State::decode(state).and_then(fill).map_err(|why| why.to_string())?;
    Ok(memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(state: &State) -> Vec<u8> {
        let [head, tail] = state.encode_ends().unwrap();
        [&head, state.pages(), &tail].concat()
    }

    #[test]
    fn only_pages_that_differ_are_kept() {
        let new = vec![7; 2 * PAGE];
        let mut memory = vec![7; 2 * PAGE];
        memory.resize(5 * PAGE, 0);
        memory[PAGE] = 0;
        memory[4 * PAGE + 1] = 1;
        let mut state = State::new(SavedHost::default());
        for piece in memory.chunks(PAGE) {
            state.add(piece, &[true], &new).unwrap();
        }
        assert_eq!((&state.numbers, state.pages().len()), (&vec![1, 4], 2 * PAGE));
        assert_eq!(snapshot_of(new, encode(&state)).unwrap(), memory);
    }

    #[test]
    fn version_1_keeps_its_encoding() {
        // No pages; descriptor 1, a directory and a file; no input; two clocks.
        let stored = [
            &[1, 0, 0, 0, 4, 0][..],
            &[1, 2, 1, 0, 0, 0, 1, 0],
            &[1, 3, 2, 1, 0, 9, 0, 1, 0, 0],
            &[1, 1, 20, 0, 0, 5, 1, 1, 1],
            &[0, 0, 0, 0, 1, 0, 0],
            &[0, 10, 12],
        ]
        .concat();
        assert_eq!(encode(&State::decode(stored.clone()).unwrap()), stored);
        assert!(State::decode(vec![2]).is_err());
    }
}
