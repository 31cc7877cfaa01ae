//! Reads the stream's primitive values. No length or count in the stream allocates more than a
//! path's worth of memory.

use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use rung_wire::file::{NodeId, Timestamp};

use super::{LoadError, Result, require};
use crate::beneath::as_path;
use crate::names::check_name;
use crate::node::Times;
use crate::store::{BLOCK, index};

/// A bound on the length of any path in a tree, even in a deep granted folder that was moved into
/// another.
pub(super) const MAX_STREAM_PATH: u64 = 16 << 10;
/// A bound on stored counters, low enough that none can overflow later.
pub(super) const MAX_COUNT: u64 = 1 << 61;

pub(crate) struct Decoder<R>(pub R);

impl<R: Read> Decoder<R> {
    fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.0.read_exact(buffer).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => LoadError::Damaged("they end too soon"),
            _ => LoadError::Read(error),
        })
    }

    pub fn raw<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    pub fn tag(&mut self) -> Result<u8> {
        self.raw().map(u8::from_le_bytes)
    }

    pub fn one_of<T: Copy>(&mut self, all: &[T]) -> Result<T> {
        all.get(usize::from(self.tag()?)).copied().ok_or(LoadError::Damaged("a tag is unknown"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.one_of(&[false, true])
    }

    pub fn number(&mut self) -> Result<u64> {
        self.raw().map(u64::from_le_bytes)
    }

    pub fn at_most(&mut self, limit: u64) -> Result<u64> {
        let number = self.number()?;
        require(number <= limit, "a number is too large").map(|()| number)
    }

    pub fn id(&mut self) -> Result<NodeId> {
        self.number().map(NodeId)
    }

    pub fn size(&mut self) -> Result<u64> {
        self.at_most(i64::MAX.cast_unsigned())
    }

    pub fn mode(&mut self) -> Result<u16> {
        Ok((self.at_most(0o7777)? & 0o7777) as u16)
    }

    pub fn time(&mut self) -> Result<Timestamp> {
        Ok(Timestamp(self.number()?.cast_signed()))
    }

    pub fn times(&mut self) -> Result<Times> {
        Ok(Times { accessed: self.time()?, modified: self.time()?, changed: self.time()? })
    }

    pub fn bytes(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; index(self.at_most(limit)?)];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    pub fn name(&mut self) -> Result<Vec<u8>> {
        let name = self.bytes(MAX_STREAM_PATH)?;
        require(check_name(&name).is_ok(), "a name is not valid").map(|()| name)
    }

    pub fn text(&mut self) -> Result<String> {
        String::from_utf8(self.bytes(MAX_STREAM_PATH)?)
            .map_err(|_| LoadError::Damaged("text is not UTF-8"))
    }

    /// Reads a path within a tree. The root's path is empty.
    pub fn path(&mut self) -> Result<PathBuf> {
        let path = self.bytes(MAX_STREAM_PATH)?;
        let is_valid = path.split(|byte| *byte == b'/').all(|name| check_name(name).is_ok());
        require(path.is_empty() || is_valid, "a path is not valid").map(|()| as_path(&path).into())
    }

    pub fn host_path(&mut self) -> Result<PathBuf> {
        let path = as_path(&self.bytes(MAX_STREAM_PATH)?).to_owned();
        require(path.is_absolute(), "a folder's path is not absolute").map(|()| path)
    }

    /// Reads the blocks of a file of `size` bytes, and calls `take` once for each.
    pub fn blocks(
        &mut self,
        size: u64,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut next = 0;
        while self.flag()? {
            let offset = self.number()?;
            require(offset % BLOCK == 0 && (next..size).contains(&offset), "a block is astray")?;
            take(offset, &self.bytes(BLOCK.min(size - offset))?)?;
            next = offset + BLOCK;
        }
        Ok(())
    }

    pub fn option<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub fn list<T, C: FromIterator<T>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<C> {
        std::iter::from_fn(|| self.option(&mut read).transpose()).collect()
    }
}
