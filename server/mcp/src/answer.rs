//! What a tool call returns: output, rung's own notes, and images.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use rung_api::{Error, ErrorCode};
use rung_server::RequestId;
use serde_json::Map;

use crate::hints;
use crate::log::CallDetails;

/// The bytes of output in one answer: about 5,000 tokens.
pub const MAX_TEXT: usize = 16_000;
/// The bytes of one image. Models take 5 MB of base64.
pub const MAX_IMAGE: usize = 3_750_000;
/// The bytes of all images in one answer, so that it fits in the 16 MiB that a client may take.
const MAX_IMAGE_BYTES: usize = 8_000_000;
pub const MAX_IMAGES: usize = 8;
const MAX_NOTE: usize = 1500;
const MAX_NOTES: usize = 24;
/// The key of a result's `_meta` that holds the call's id in the log.
const REQUEST_ID_KEY: &str = "rung/request-id";

#[derive(Default)]
pub struct Answer {
    /// What the code wrote, or what the tool has to show.
    pub text: String,
    pub is_error: bool,
    /// What the log says of the call.
    pub details: CallDetails,
    notes: Vec<String>,
    images: Vec<ContentBlock>,
    image_bytes: usize,
}

impl Answer {
    /// Adds a part of the text, on lines of its own, unless it is empty.
    pub fn section(&mut self, title: Option<&str>, text: &str) {
        if text.is_empty() {
            return;
        }
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.extend(title.map(|title| format!("[{title}]\n")));
        self.text.push_str(text);
    }

    /// Adds a `[rung]` note. A note may quote the guest, so its length and their number are bounded.
    pub fn note(&mut self, note: impl Into<String>) {
        let mut note = note.into();
        if note.len() > MAX_NOTE {
            note.truncate(note.floor_char_boundary(MAX_NOTE));
            note.push('…');
        }
        if self.notes.len() >= MAX_NOTES && !self.notes.contains(&note) {
            note = "More notes were left out.".into();
        }
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.is_error = true;
        self.note(format!("Error: {}.", error.message));
        self.details.set_error(&error);
        let hint = match error.code {
            ErrorCode::Busy => Some("wait a few seconds, and call again".into()),
            ErrorCode::Quota => {
                Some("pass the `session` of an earlier call, or call again later".into())
            }
            _ => error.hint,
        };
        if let Some(hint) = hint {
            self.note(hints::next_step(&hint));
        }
    }

    /// Adds an image, or a note on why not.
    pub fn image(&mut self, bytes: &[u8]) {
        let is_full =
            self.images.len() >= MAX_IMAGES || self.image_bytes + bytes.len() > MAX_IMAGE_BYTES;
        match image_type(bytes) {
            None => self.note("An image was left out: it is not a PNG, JPEG, GIF or WebP."),
            Some(_) if bytes.len() > MAX_IMAGE => self.note(format!(
                "An image was left out: it has more than {MAX_IMAGE} bytes. Make it smaller."
            )),
            Some(_) if is_full => {
                self.note("More images were left out. Show fewer in one call, or use read_file.");
            }
            Some(kind) => {
                self.image_bytes += bytes.len();
                self.images.push(ContentBlock::image(STANDARD.encode(bytes), kind));
            }
        }
    }

    pub fn has_images(&self) -> bool {
        !self.images.is_empty()
    }

    /// Cuts the middle out of long text. `saved` is a file that has all of it.
    pub fn shorten(&mut self, saved: Option<&str>) {
        if self.text.len() <= MAX_TEXT {
            return;
        }
        let head = self.text.floor_char_boundary(MAX_TEXT / 2);
        let tail = self.text.ceil_char_boundary(self.text.len() - MAX_TEXT / 2);
        let rest = match saved {
            Some(path) => format!("Search {path}, or call read_file on it with offset {head}"),
            None => "To see them, write the output to a file and call read_file".into(),
        };
        let gap = format!("\n[rung: {} bytes are left out here. {rest}.]\n", tail - head);
        self.text.replace_range(head..tail, &gap);
    }

    /// Returns the answer in the protocol's form, with the `id` under which its call is logged.
    pub fn into_result(mut self, id: RequestId) -> CallToolResult {
        if self.details.has_failed() {
            self.note(format!("The user can find this failure in rung's log, by the id {id}."));
        }
        for note in std::mem::take(&mut self.notes) {
            self.section(None, &format!("[rung] {note}"));
        }
        if self.text.is_empty() && self.images.is_empty() {
            self.text = "[rung] There was no output.".into();
        }
        let text = (!self.text.is_empty()).then(|| ContentBlock::text(self.text));
        let content = text.into_iter().chain(self.images).collect();
        let mut result = if self.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        let meta = Map::from_iter([(REQUEST_ID_KEY.into(), id.to_string().into())]);
        result.meta = Some(MetaObject(meta));
        result
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        let mut answer = Self::default();
        answer.fail(error);
        answer
    }
}

/// Returns the media type of an image in a format that models can see, by its first bytes.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        for start in ["", "a", "ab"] {
            let text = format!("{start}{}end", "€".repeat(MAX_TEXT));
            let mut answer = Answer { text, ..Answer::default() };
            answer.shorten(Some("/tmp/all"));
            assert!(answer.text.starts_with(start) && answer.text.ends_with("€end"));
            assert!(answer.text.contains("/tmp/all") && answer.text.len() < MAX_TEXT + 200);
        }
    }
}
