//! The outputs that stand, as a runner adds, replaces and clears them.

use std::collections::HashMap;

use super::next_record;

/// The bytes that an output counts for beside its body. The runners count as many.
const OVERHEAD: usize = 64;

/// The JSON of each output that a notebook would show now.
#[derive(Debug, Default)]
pub(super) struct StandingOutputs {
    bodies: Vec<Vec<u8>>,
    /// The index in `bodies` of each output that the runner has given a number.
    numbered: HashMap<u64, usize>,
    size: usize,
    /// Whether an output was malformed, or found no room.
    pub is_cut: bool,
}

impl StandingOutputs {
    /// Takes in a record, and returns whether it was about outputs. They may take `room` bytes.
    pub fn apply(&mut self, key: &str, mut value: &[u8], room: usize) -> bool {
        if key != "output_changes" {
            return self.apply_one(key, value, room);
        }
        while let Some((key, change)) = next_record(&mut value) {
            self.apply_one(key, change, room);
        }
        self.is_cut |= !value.is_empty();
        true
    }

    pub fn into_bodies(self) -> Vec<Vec<u8>> {
        self.bodies
    }

    fn apply_one(&mut self, key: &str, value: &[u8], room: usize) -> bool {
        match key {
            "output" => self.put(None, value, room),
            "numbered_output" => match split_number(value) {
                Some((number, body)) => self.put(Some(number), body, room),
                None => self.is_cut = true,
            },
            "outputs_cleared" => *self = Self { is_cut: self.is_cut, ..Self::default() },
            _ => return false,
        }
        true
    }

    /// Replaces the output that has `number`, or else adds one.
    fn put(&mut self, number: Option<u64>, body: &[u8], room: usize) {
        let index = number.and_then(|number| self.numbered.get(&number).copied());
        let freed = index.map_or(0, |index| self.bodies[index].len() + OVERHEAD);
        let size = self.size - freed + body.len() + OVERHEAD;
        if size > room {
            self.is_cut = true;
            return;
        }
        self.size = size;
        if let Some(index) = index {
            self.bodies[index] = body.into();
            return;
        }
        self.numbered.extend(number.map(|number| (number, self.bodies.len())));
        self.bodies.push(body.into());
    }
}

/// Splits a `numbered_output` at the line feed after its number.
fn split_number(value: &[u8]) -> Option<(u64, &[u8])> {
    let end = value.iter().position(|byte| *byte == b'\n')?;
    Some((str::from_utf8(&value[..end]).ok()?.parse().ok()?, &value[end + 1..]))
}
