//! Paths inside an image.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::limits;

/// Names from the root down, none of them empty, `.` or `..`. The root has none.
///
/// They are joined by NUL, so that in byte order a folder is followed at once by all that it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ImagePath(Vec<u8>);

impl ImagePath {
    /// Takes an absolute path to start at the image's root, and refuses `..`.
    pub fn parse(text: &[u8]) -> Result<Self> {
        check(text)?;
        let mut path = Self::default();
        for name in names(text) {
            if name == b".." {
                return Err(Error::invalid(text, "its path contains `..`"));
            }
            path.push(name);
        }
        Ok(path)
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn push(&mut self, name: &[u8]) {
        if !self.is_root() {
            self.0.push(0);
        }
        self.0.extend(name);
    }

    /// Removes and returns the last name, which for the root is empty.
    pub fn pop(&mut self) -> Vec<u8> {
        let separator = self.0.iter().rposition(|&byte| byte == 0);
        let name = self.0.split_off(separator.map_or(0, |index| index + 1));
        self.0.truncate(separator.unwrap_or(0));
        name
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == 0).filter(|name| !name.is_empty())
    }

    /// Every path below this one, which is not the root.
    pub fn below(&self) -> Range<Self> {
        let followed_by = |byte| Self([&self.0[..], &[byte]].concat());
        followed_by(0)..followed_by(1)
    }

    pub fn text(&self) -> Vec<u8> {
        self.0.iter().map(|&byte| if byte == 0 { b'/' } else { byte }).collect()
    }
}

/// Refuses a path or link target that Linux could not take.
pub(crate) fn check(text: &[u8]) -> Result<()> {
    limits::PATH.check(text.len() as u64)?;
    if text.contains(&0) { Err(Error::invalid(text, "its path contains NUL")) } else { Ok(()) }
}

/// The names in `text`, with any `..`.
pub(crate) fn names(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}
