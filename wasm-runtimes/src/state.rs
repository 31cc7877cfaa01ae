//! An interpreter between two cells, as what sets it apart from a new one.
//!
//! Paused sessions store its encoding: a version, then bincode. Neither it nor [`Saved`] may change
//! without a new version, and every old version must still be read.

use bincode::{Decode, Encode};
use wasmtime::{Memory, Result, Store, ensure, format_err};

use crate::host::{Host, Saved};
use crate::split::PAGE as WASM_PAGE;

const VERSION: u8 = 1;
/// The host's, so that what is left alone stays shared with the snapshot.
const PAGE: usize = 4096;
/// More than 32-bit memory and its page numbers take.
const MAX_BYTES: usize = 5 << 30;
const MAX_SNAPSHOT: usize = 1 << 30;

#[derive(Encode, Decode)]
pub struct State {
    /// The length of linear memory.
    size: u64,
    /// The pages that differ, in order, and their bytes.
    numbers: Vec<u32>,
    pages: Vec<u8>,
    pub host: Saved,
}

impl State {
    /// `new` is the memory that an instance starts with.
    pub fn of(memory: &[u8], new: &[u8], host: Saved) -> Self {
        let (mut numbers, mut pages) = (Vec::new(), Vec::new());
        let before = new.chunks(PAGE).chain(std::iter::repeat(&[0; PAGE][..]));
        for ((number, page), before) in (0..).zip(memory.chunks(PAGE)).zip(before) {
            if page != before {
                numbers.push(number);
                pages.extend_from_slice(page);
            }
        }
        Self { size: memory.len() as u64, numbers, pages, host }
    }

    /// Makes a new instance's memory the same.
    pub async fn fill(&self, memory: Memory, store: &mut Store<Host>) -> Result<()> {
        let missing = usize::try_from(self.size)?.saturating_sub(memory.data_size(&*store));
        memory.grow_async(&mut *store, (missing / WASM_PAGE) as u64).await?;
        self.write_over(memory.data_mut(store))
    }

    fn write_over(&self, bytes: &mut [u8]) -> Result<()> {
        for (&number, page) in self.numbers.iter().zip(self.pages.chunks_exact(PAGE)) {
            let place = bytes.get_mut(number as usize * PAGE..).and_then(|at| at.get_mut(..PAGE));
            place
                .ok_or_else(|| format_err!("a saved page lies outside memory"))?
                .copy_from_slice(page);
        }
        Ok(())
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(bincode::encode_to_vec((VERSION, self), config::<MAX_BYTES>())?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::decode_within::<MAX_BYTES>(bytes)
    }

    fn decode_within<const LIMIT: usize>(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.first() == Some(&VERSION), "the interpreter was saved by a later rung");
        Ok(bincode::decode_from_slice(&bytes[1..], config::<LIMIT>())?.0)
    }
}

fn config<const LIMIT: usize>() -> impl bincode::config::Config {
    bincode::config::standard().with_limit::<LIMIT>()
}

/// The memory of an interpreter that began as `memory`, and that a worker has saved as `state`.
pub fn snapshot_of(mut memory: Vec<u8>, state: &[u8]) -> std::result::Result<Vec<u8>, String> {
    let fill = |state: State| {
        let size = usize::try_from(state.size)?;
        ensure!((memory.len()..=MAX_SNAPSHOT).contains(&size), "its size is {size} bytes");
        memory.resize(size, 0);
        state.write_over(&mut memory)
    };
    State::decode_within::<MAX_SNAPSHOT>(state).and_then(fill).map_err(|why| why.to_string())?;
    Ok(memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_differ_are_kept() {
        let (new, mut memory) = (vec![7; 2 * PAGE], vec![7; 2 * PAGE]);
        memory.resize(5 * PAGE, 0);
        (memory[PAGE], memory[4 * PAGE + 1]) = (0, 1);
        let state = State::of(&memory, &new, Saved::default());
        assert_eq!((state.numbers, state.pages.len()), (vec![1, 4], 2 * PAGE));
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
        assert_eq!(State::decode(&stored).unwrap().encode().unwrap(), stored);
        assert!(State::decode(&[2]).is_err());
    }
}
