//! Reading the small text files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

const MAX_BYTES: u64 = 4 << 20;

/// Reads a policy or requirements file, in any encoding that [`decode`] knows.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 4M"));
    }
    Ok(decode(&bytes))
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces. PowerShell's `>` writes that.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    text.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"]
        {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read_text(file.path()).unwrap(), "é");
        }
    }
}
