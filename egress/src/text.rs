//! Reads text files as editors save them.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::Path;

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. The mark is dropped, and invalid
/// bytes become U+FFFD.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(bytes);
    text
}

/// Returns the text of one of the host's settings files. An unreadable file counts as empty.
pub(crate) fn read_setting_file(path: &Path) -> String {
    match std::fs::read(path) {
        Ok(bytes) => decode(&bytes).into_owned(),
        Err(error) => {
            if error.kind() != ErrorKind::NotFound {
                tracing::warn!(?path, %error, "cannot read a settings file of the host's");
            }
            String::new()
        }
    }
}
