//! Text from output that arrives in pieces, which may end inside a character.

/// Decodes one stream, and holds back the start of a character until its end arrives.
#[derive(Debug, Default)]
pub struct Utf8Chunker {
    held: Vec<u8>,
}

impl Utf8Chunker {
    /// Returns the length of `bytes` without a last character that more bytes could complete.
    pub fn complete_len(bytes: &[u8]) -> usize {
        let tail = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).unwrap_or_default();
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        if is_unfinished { bytes.len() - tail.len() } else { bytes.len() }
    }

    /// Adds `bytes`, and returns the whole characters so far. Invalid bytes become U+FFFD.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend(bytes);
        let length = Self::complete_len(&self.held);
        let text = String::from_utf8_lossy(&self.held[..length]).into_owned();
        self.held.drain(..length);
        text
    }

    /// Returns how many bytes are held back.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Returns what is held back when the stream ends.
    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.held)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_character_that_may_yet_be_completed_is_held_back() {
        for (bytes, length) in [(&b""[..], 0), (b"ab", 2), (b"a\xe2\x82", 1), (b"a\xff", 2)] {
            assert_eq!(Utf8Chunker::complete_len(bytes), length, "{bytes:?}");
        }
    }

    #[test]
    fn text_is_the_same_wherever_it_is_split() {
        let bytes = ["a€😀".as_bytes(), b"\xff\xe2\x82"].concat();
        for split in 0..=bytes.len() {
            let mut chunker = Utf8Chunker::default();
            let first = chunker.push(&bytes[..split]);
            let text = first + &chunker.push(&bytes[split..]) + &chunker.finish();
            assert_eq!(text, String::from_utf8_lossy(&bytes));
        }
    }
}
