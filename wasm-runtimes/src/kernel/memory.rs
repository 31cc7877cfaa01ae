//! A process's memory, in which every address and length is checked.

use std::ops::Range;
use std::time::Duration;

use super::{Errno, Error, Result};

/// Linux's `PATH_MAX`, with the NUL.
const MAX_PATH: usize = 4096;

/// The memory of the process that makes a call. A null or wild address climbs, since what lies at
/// an address differs in Linux.
pub struct ProcessMemory<'a>(pub &'a mut [u8]);

impl ProcessMemory<'_> {
    pub fn bytes(&self, address: u64, length: u64) -> Result<&[u8]> {
        Ok(&self.0[self.range(address, length)?])
    }

    pub fn bytes_mut(&mut self, address: u64, length: u64) -> Result<&mut [u8]> {
        let range = self.range(address, length)?;
        Ok(&mut self.0[range])
    }

    pub fn array<const N: usize>(&self, address: u64) -> Result<[u8; N]> {
        self.bytes(address, N as u64)?.try_into().map_err(|_| bad_address())
    }

    /// Reads a structure of `N` fields of 64 bits.
    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let (words, _) = self.bytes(address, 8 * N as u64)?.as_chunks();
        Ok(std::array::from_fn(|index| u64::from_le_bytes(words[index])))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.bytes_mut(address, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    /// Writes a structure whose fields have 64 bits.
    pub fn write_words(&mut self, address: u64, words: &[u64]) -> Result<()> {
        let (places, _) = self.bytes_mut(address, 8 * words.len() as u64)?.as_chunks_mut();
        for (place, word) in places.iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
        Ok(())
    }

    /// Returns a string without its NUL, or `None` if there is none in `most` bytes.
    pub fn string(&self, address: u64, most: usize) -> Result<Option<&[u8]>> {
        let rest = &self.0[self.range(address, 1)?.start..];
        match std::ffi::CStr::from_bytes_until_nul(&rest[..most.min(rest.len())]) {
            Ok(string) => Ok(Some(string.to_bytes())),
            Err(_) if rest.len() < most => Err(bad_address()),
            Err(_) => Ok(None),
        }
    }

    /// Returns a path, which may be empty.
    pub fn path(&self, address: u64) -> Result<Vec<u8>> {
        Ok(self.string(address, MAX_PATH)?.ok_or(Errno::NAMETOOLONG)?.into())
    }

    /// Reads a `timespec` that is a length of time.
    pub fn timespec(&self, address: u64) -> Result<Duration> {
        self.duration(address, 1)
    }

    /// Reads a `timeval` that is a length of time.
    pub fn timeval(&self, address: u64) -> Result<Duration> {
        self.duration(address, 1000)
    }

    pub fn write_timespec(&mut self, address: u64, time: Duration) -> Result<()> {
        self.write_words(address, &[time.as_secs(), time.subsec_nanos().into()])
    }

    pub fn write_timeval(&mut self, address: u64, time: Duration) -> Result<()> {
        self.write_words(address, &[time.as_secs(), time.subsec_micros().into()])
    }

    /// Reads seconds, and then a fraction in units of so many nanoseconds. As in Linux, the result is
    /// at most `i64::MAX` nanoseconds, so it can be added to an `Instant`.
    fn duration(&self, address: u64, unit: u64) -> Result<Duration> {
        let [seconds, fraction] = self.words(address)?;
        if seconds.cast_signed() < 0 || fraction >= 1_000_000_000 / unit {
            return Err(Errno::INVAL.into());
        }
        let nanoseconds = seconds.saturating_mul(1_000_000_000).saturating_add(fraction * unit);
        Ok(Duration::from_nanos(nanoseconds.min(i64::MAX.cast_unsigned())))
    }

    fn range(&self, address: u64, length: u64) -> Result<Range<usize>> {
        if length == 0 {
            return Ok(0..0);
        }
        let start = usize::try_from(address).ok().filter(|start| *start != 0);
        let end = address.checked_add(length).and_then(|end| usize::try_from(end).ok());
        match start.zip(end) {
            Some((start, end)) if end <= self.0.len() => Ok(start..end),
            _ => Err(bad_address()),
        }
    }
}

fn bad_address() -> Error {
    Error::unsupported("a system call with a bad address")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_outside_the_memory_is_reached() {
        let mut bytes = *b"\0abc\0defg";
        let memory = ProcessMemory(&mut bytes);
        assert_eq!(memory.bytes(5, 4).unwrap(), b"defg");
        for (address, length) in [(0, 1), (5, 5), (9, 1), (u64::MAX, 2), (1, u64::MAX)] {
            assert!(matches!(memory.bytes(address, length), Err(Error::Climb(_))));
        }
        assert_eq!(memory.path(1).unwrap(), b"abc");
        assert_eq!(memory.string(1, 3).unwrap(), None);
        assert!(matches!(memory.path(5), Err(Error::Climb(_))));
    }

    #[test]
    fn a_length_of_time_is_checked_and_capped() {
        let read = |words: [i64; 2]| {
            let mut bytes = [0; 24];
            let mut memory = ProcessMemory(&mut bytes);
            memory.write_words(8, &words.map(i64::cast_unsigned)).unwrap();
            memory.timespec(8).ok().map(|time| time.as_nanos())
        };
        assert_eq!(read([1, 5]), Some(1_000_000_005));
        assert_eq!(read([i64::MAX, 5]), Some(i64::MAX.cast_unsigned().into()));
        assert_eq!([[-1, 0], [0, -1], [0, 1_000_000_000]].map(read), [None; 3]);
    }
}
