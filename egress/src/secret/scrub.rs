//! Taking secrets out of a stream of bytes.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::Secret;

const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Replaces some byte strings with others, wherever the stream is cut into chunks.
#[derive(Default)]
pub(crate) struct Scrubber {
    /// What to find, which is never empty, and what to put in its place.
    swaps: Vec<(Vec<u8>, Vec<u8>)>,
    /// The end of the stream so far, if it could be the start of something to find.
    held: Vec<u8>,
}

/// Returns a value, and what servers commonly make of it when they quote a request.
fn forms(value: &[u8]) -> Vec<Vec<u8>> {
    let escaped = |special: &[u8]| {
        let escape = |byte: &u8| special.contains(byte).then_some(b'\\').into_iter().chain([*byte]);
        value.iter().flat_map(escape).collect::<Vec<u8>>()
    };
    let in_url = percent_encode(value, URL_ESCAPED).to_string().into_bytes();
    let mut forms = vec![value.to_vec(), in_url, escaped(b"\"\\"), escaped(b"\"\\/")];
    // Base64 yields one of three texts, depending on where the value starts. Their ends also depend
    // on the bytes around it, and are left off.
    for (offset, mixed) in [(0, 0), (1, 2), (2, 3)] {
        let shifted = [&[0; 2][..offset], value].concat();
        let mut text = BASE64_STANDARD_NO_PAD.encode(&shifted).into_bytes();
        text.truncate(shifted.len() * 4 / 3);
        forms.push(text.split_off(mixed));
    }
    forms
}

impl Scrubber {
    /// Returns a scrubber that turns each secret's value into its placeholder.
    pub fn of(secrets: &[Secret]) -> Self {
        let mut scrubber = Self::default();
        for secret in secrets {
            let placeholder = secret.grant.placeholder();
            for form in forms(&secret.value) {
                scrubber.add(&form, placeholder.as_bytes());
            }
        }
        scrubber
    }

    pub(super) fn add(&mut self, find: &[u8], put: &[u8]) {
        if !find.is_empty() && self.swaps.iter().all(|(known, _)| known != find) {
            self.swaps.push((find.into(), put.into()));
        }
    }

    /// Scrubs a text that stands alone.
    pub(super) fn whole(&self, text: &[u8]) -> Vec<u8> {
        self.scrub(text, true).0
    }

    /// Whether something to find is in `text`, in either case.
    pub(super) fn hides_in(&self, text: &str) -> bool {
        let text = text.to_ascii_lowercase();
        let mut finds = self.swaps.iter().filter(|(find, _)| find.len() <= text.len());
        finds.any(|(find, _)| memmem::find(text.as_bytes(), &find.to_ascii_lowercase()).is_some())
    }

    /// Takes the next chunk, and returns as much as is known to be clean.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<u8> {
        let text = [&self.held[..], chunk].concat();
        let (clean, used) = self.scrub(&text, false);
        self.held = text[used..].to_vec();
        clean
    }

    /// Returns what was held back, scrubbed. Call this at the end of the stream.
    pub fn finish(&self) -> Vec<u8> {
        self.whole(&self.held)
    }

    /// Returns the scrubbed bytes, and how much of `text` they stand for. The first and longest
    /// match wins.
    fn scrub(&self, text: &[u8], is_last: bool) -> (Vec<u8>, usize) {
        let search = |find: &[u8], from: usize| Some(from + memmem::find(&text[from..], find)?);
        let undecided = |from| if is_last { text.len() } else { self.undecided(text, from) };
        let mut next: Vec<_> = self.swaps.iter().map(|(find, _)| search(find, 0)).collect();
        let mut clean = Vec::with_capacity(text.len());
        let mut done = 0;
        let mut end = undecided(0);
        loop {
            let found = next.iter().zip(&self.swaps).filter_map(|(at, swap)| Some(((*at)?, swap)));
            let first = found.min_by_key(|(at, (find, _))| (*at, Reverse(find.len())));
            let Some((at, (find, put))) = first.filter(|(at, _)| *at < end) else { break };
            clean.extend_from_slice(&text[done..at]);
            clean.extend_from_slice(put);
            done = at + find.len();
            if done > end {
                end = undecided(done);
            }
            for (at, (find, _)) in next.iter_mut().zip(&self.swaps) {
                if at.is_some_and(|at| at < done) {
                    *at = search(find, done);
                }
            }
        }
        clean.extend_from_slice(&text[done..end]);
        (clean, end)
    }

    /// Returns where `text` may start to be a match that has not fully arrived. Holding back no
    /// more than that lets each event of a stream through as it comes.
    fn undecided(&self, text: &[u8], from: usize) -> usize {
        let longest = self.swaps.iter().map(|(find, _)| find.len()).max().unwrap_or(0);
        let starts = |rest: &[u8]| {
            self.swaps.iter().any(|(find, _)| find.len() > rest.len() && find.starts_with(rest))
        };
        let mut places = from.max(text.len().saturating_sub(longest))..text.len();
        places.find(|at| starts(&text[*at..])).unwrap_or(text.len())
    }
}
