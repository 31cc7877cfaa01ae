//! The clock readings and entropy of an abandoned attempt, which its rerun in wasm sees again.

use std::collections::VecDeque;

use super::{NAMES, Source};

/// What is left to give out of each [`Source`].
#[derive(Default)]
pub struct Replay {
    left: [VecDeque<u8>; NAMES.len()],
    /// The wall time at which the abandoned attempt's monotonic clock was zero.
    pub origin: Option<i64>,
}

impl Replay {
    /// Takes the readings out of a request that starts with them. The record of sleeps stays, since
    /// only the cell runner can tell a sleep from another wait.
    pub fn take_from(request: &mut Vec<u8>) -> Option<Self> {
        let mut rest = &request[..];
        let ("readings", mut records) = next_record(&mut rest)? else { return None };
        let mut replay = Self::default();
        let mut sleeps = Vec::new();
        while let Some((name, bytes)) = next_record(&mut records) {
            match NAMES.iter().position(|known| *known == name) {
                Some(index) if index == Source::Sleep as usize => {
                    sleeps = record("readings", &record(name, bytes));
                }
                Some(index) => replay.left[index].extend(bytes),
                None => replay.origin = bytes.try_into().ok().map(i64::from_le_bytes),
            }
        }
        let length = request.len() - rest.len();
        request.splice(..length, sleeps);
        Some(replay)
    }

    /// Returns the next reading of `clock`, if one is left.
    pub fn next_reading(&mut self, clock: Source) -> Option<i64> {
        let mut bytes = [0; size_of::<i64>()];
        (self.fill(clock, &mut bytes) == bytes.len()).then(|| i64::from_le_bytes(bytes))
    }

    /// Fills the start of `buffer` with what is left of `source`, and returns how far.
    pub fn fill(&mut self, source: Source, buffer: &mut [u8]) -> usize {
        let left = &mut self.left[source as usize];
        let count = buffer.len().min(left.len());
        for (place, byte) in buffer.iter_mut().zip(left.drain(..count)) {
            *place = byte;
        }
        count
    }
}

/// Returns a record as the cell runner reads it.
pub fn record(name: &str, bytes: &[u8]) -> Vec<u8> {
    [format!("{name} {}\n", bytes.len()).as_bytes(), bytes].concat()
}

fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a str, &'a [u8])> {
    let (head, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
    let (name, length) = str::from_utf8(head).ok()?.trim_end().split_once(' ')?;
    let (value, rest) = rest.split_at_checked(length.parse().ok()?)?;
    *bytes = rest;
    Some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_but_the_sleeps_leave_the_request_and_are_given_out_once() {
        let sleeps = record("sleep", b"..");
        let source = record("source", b"readings 0\n");
        let readings = [
            record("wall", &5_i64.to_le_bytes()),
            record("entropy", b"abc"),
            sleeps.clone(),
            record("origin", &9_i64.to_le_bytes()),
        ];
        let mut request = [record("readings", &readings.concat()), source.clone()].concat();
        let mut replay = Replay::take_from(&mut request).unwrap();
        assert_eq!(request, [record("readings", &sleeps), source.clone()].concat());
        assert_eq!(replay.origin, Some(9));
        assert_eq!([(); 2].map(|()| replay.next_reading(Source::Wall)), [Some(5), None]);
        let mut entropy = *b"1234";
        assert_eq!((replay.fill(Source::Entropy, &mut entropy), &entropy), (3, b"abc4"));

        let mut first_attempt = source.clone();
        assert!(Replay::take_from(&mut first_attempt).is_none() && first_attempt == source);
    }
}
