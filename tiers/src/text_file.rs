//! Reading the small text files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

const MAX_BYTES: u64 = 4 << 20;

/// Reads a requirements file, in any encoding that [`decode`] knows.
pub(crate) fn read_any_encoding(path: &Path) -> io::Result<String> {
    Ok(decode(&read_bytes(path)?))
}

/// Reads a file that must be UTF-8, and drops any byte order mark.
pub(crate) fn read_utf8(path: &Path) -> io::Result<String> {
    match UTF_8.decode_with_bom_removal(&read_bytes(path)?) {
        (text, false) => Ok(text.into_owned()),
        (_, true) => Err(io::Error::other("it is not UTF-8; save it in that encoding")),
    }
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces. PowerShell's `>` writes that.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    text.into_owned()
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 4M"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_utf8_file_may_have_a_byte_order_mark_and_no_other_encoding() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}é").unwrap();
        assert_eq!(read_utf8(file.path()).unwrap(), "é");
        std::fs::write(&file, b"\xfe\xff\0a").unwrap();
        assert!(read_utf8(file.path()).unwrap_err().to_string().contains("not UTF-8"));
        assert_eq!(read_any_encoding(file.path()).unwrap(), "a");
    }
}
