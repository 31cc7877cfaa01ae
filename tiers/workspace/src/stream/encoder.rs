//! Writes the stream's primitive values.

use std::io::{Result, Write};
use std::path::Path;

use rung_wire::file::Timestamp;

use crate::node::Times;

pub(crate) struct Encoder<W>(pub W);

impl<W: Write> Encoder<W> {
    pub fn raw(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes)
    }

    pub fn tag(&mut self, tag: u8) -> Result<()> {
        self.raw(&[tag])
    }

    pub fn one_of<T: PartialEq, const N: usize>(&mut self, all: [T; N], value: T) -> Result<()> {
        self.tag(
            (0..)
                .zip(all)
                .find(|(_, candidate)| *candidate == value)
                .map_or(u8::MAX, |(tag, _)| tag),
        )
    }

    pub fn flag(&mut self, flag: bool) -> Result<()> {
        self.tag(flag.into())
    }

    pub fn number(&mut self, number: u64) -> Result<()> {
        self.raw(&number.to_le_bytes())
    }

    pub fn stamp(&mut self, (number, time): (u64, Timestamp)) -> Result<()> {
        self.number(number)?;
        self.time(time)
    }

    pub fn time(&mut self, time: Timestamp) -> Result<()> {
        self.number(time.0.cast_unsigned())
    }

    pub fn times(&mut self, times: Times) -> Result<()> {
        let times = [times.accessed, times.modified, times.changed];
        times.into_iter().try_for_each(|time| self.time(time))
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.number(bytes.len() as u64)?;
        self.raw(bytes)
    }

    pub fn path(&mut self, path: &Path) -> Result<()> {
        self.bytes(path.as_os_str().as_encoded_bytes())
    }

    /// Writes one item of a list of blocks.
    pub fn block(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.flag(true)?;
        self.number(offset)?;
        self.bytes(bytes)
    }

    pub fn option<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.flag(value.is_some())?;
        value.map_or(Ok(()), |value| write(self, value))
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        items.into_iter().try_for_each(|item| self.option(Some(item), &mut write))?;
        self.flag(false)
    }
}
