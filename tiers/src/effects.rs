//! The effects of an attempt that must happen only once, recorded so that its rerun sees the same.

use std::collections::{HashMap, VecDeque};

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

use crate::tools::refusal;

/// The bytes of clock readings and entropy that are kept of one attempt. The wasm worker sends fewer.
const MAX_READINGS: usize = 11 << 20;
/// The bytes of tool calls and answers that are kept of one attempt.
const MAX_TOOL_CALLS: usize = 32 << 20;

/// What one attempt took from outside its sandbox: clock readings, entropy, input and tools' answers.
///
/// [`Sandbox::run`](crate::Sandbox::run) records it, and [`Streams::replay`](crate::Streams::replay)
/// feeds it to the rerun. It is encoded without the input, which stays on its host.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EffectLog {
    /// The clock readings and entropy, in a form that only the runners read. `None` if this log does
    /// not cover them.
    pub(crate) readings: Option<Vec<u8>>,
    pub(crate) tool_calls: ToolCalls,
    /// Where in its [`Stdin`](crate::Stdin), which keeps the bytes, the attempt began to read. `None`
    /// if it read another input.
    pub(crate) input_start: Option<u64>,
}

/// The tool calls that one attempt made.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct ToolCalls {
    /// Each call's tool, request and answer, in order. Paused sessions store them.
    pub made: VecDeque<(String, Vec<u8>, Vec<u8>)>,
    /// The bytes that the calls took, those that were too large to keep included.
    pub bytes: usize,
}

/// Whether a rerun may make tool calls that the recorded attempt did not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NewCalls {
    /// The rerun may get further than the attempt did, and call tools there.
    #[default]
    Allow,
    /// The code has already run to its end once, so any new call is refused.
    Refuse,
}

impl EffectLog {
    /// Starts the log of an attempt whose input is at `position`.
    pub(crate) fn starting_at(position: u64) -> Self {
        Self { readings: Some(Vec::new()), input_start: Some(position), ..Self::default() }
    }

    /// Returns the clock readings and entropy.
    pub fn readings(&self) -> &[u8] {
        self.readings.as_deref().unwrap_or_default()
    }

    /// Returns the tool calls.
    pub fn tool_calls(&self) -> &ToolCalls {
        &self.tool_calls
    }

    /// Adds what an `earlier` attempt saw, and this rerun of it did not get as far as.
    pub fn add_unrepeated(&mut self, earlier: Self) {
        if earlier.readings().len() > self.readings().len() {
            self.readings = earlier.readings;
        }
        let mut repeats = HashMap::<Vec<u8>, usize>::new();
        for (_, request, _) in &self.tool_calls.made {
            *repeats.entry(request.clone()).or_default() += 1;
        }
        for call in earlier.tool_calls.made {
            match repeats.get_mut(&call.1) {
                Some(count) if *count > 0 => *count -= 1,
                _ => self.tool_calls.made.push_back(call),
            }
        }
    }

    /// Adds the next piece of the guest's readings, as far as there is room.
    pub(crate) fn add_readings(&mut self, piece: &[u8]) {
        let readings = self.readings.get_or_insert_default();
        readings.extend(&piece[..piece.len().min(MAX_READINGS - readings.len())]);
    }
}

impl Encode for EffectLog {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.readings().encode(encoder)?;
        self.tool_calls.encode(encoder)
    }
}

impl<Context> Decode<Context> for EffectLog {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let readings = Vec::decode(decoder)?;
        let tool_calls = ToolCalls::decode(decoder)?;
        Ok(Self { readings: Some(readings), tool_calls, input_start: None })
    }
}

bincode::impl_borrow_decode!(EffectLog);

impl ToolCalls {
    /// Records a call before it has an answer, which it may never get.
    pub(crate) fn begin(&mut self, name: String, request: Vec<u8>) {
        self.bytes += name.len() + request.len() + size_of::<[Vec<u8>; 3]>();
        if self.bytes <= MAX_TOOL_CALLS {
            self.made.push_back((name, request, refusal("the call was interrupted")));
            return;
        }
        let last_of_tool = self.made.iter().rfind(|(tool, ..)| *tool == name);
        if last_of_tool.is_none_or(|(_, request, _)| !request.is_empty()) {
            // No request matches this entry, so a rerun's calls to the tool are refused from here on.
            self.made.push_back((name, Vec::new(), Vec::new()));
        }
    }

    /// Records the answer to the last call.
    pub(crate) fn end(&mut self, answer: &[u8]) {
        if self.bytes <= MAX_TOOL_CALLS
            && let Some((_, _, recorded)) = self.made.back_mut()
        {
            *recorded = answer.into();
            self.bytes += answer.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rerun_that_stops_short_loses_no_effect() {
        let log = |readings: &[u8], requests: &[u8]| {
            let mut log = EffectLog::starting_at(0);
            log.add_readings(readings);
            log.tool_calls.made.extend(requests.iter().map(|it| ("f".into(), vec![*it], vec![])));
            log
        };
        let mut short = log(b"1", b"a");
        short.add_unrepeated(log(b"12", b"aab"));
        assert_eq!(short, log(b"12", b"aab"));
        let mut long = log(b"123", b"aabc");
        long.add_unrepeated(short);
        assert_eq!(long, log(b"123", b"aabc"));
    }

    #[test]
    fn a_log_is_encoded_as_its_readings_and_then_its_calls() {
        let config = bincode::config::standard();
        let encoded = [2, 7, 8, 1, 1, b'f', 1, 4, 1, 5, 9];
        let (log, _): (EffectLog, _) = bincode::decode_from_slice(&encoded, config).unwrap();
        assert_eq!(log.readings(), [7, 8]);
        assert_eq!(log.tool_calls().made, [("f".into(), vec![4], vec![5])]);
        assert_eq!(bincode::encode_to_vec(log, config).unwrap(), encoded);
    }
}
